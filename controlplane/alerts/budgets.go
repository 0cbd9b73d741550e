package alerts

import (
	"fmt"

	"highwater/internal/api"
)

// examineBudget gives a budget one alert, which is sent again when its forecast comes true.
func examineBudget(f findings, b api.Budget) {
	key := "fleet/budget/" + digest(b.Cluster)
	if b.Spent == nil {
		f.held[key] = true
		return
	}
	alert := api.Alert{Key: key, Kind: KindOverBudget, Severity: api.Warning, Cluster: b.Cluster}
	alert.Summary = fmt.Sprintf("$%.2f is spent of %s, $%.2f a month", *b.Spent, b.Name(), b.Monthly)
	alert.Cure = "see on the Spend page which nodes cost most, and lower their max_size; or raise the budget"
	switch {
	case b.Over() && b.Enforce:
		alert.Summary += ". It is enforced, so mounts do not grow by themselves, and may fill"
		alert.Kind, alert.Severity, alert.Cure = KindBudgetEnforced, api.Critical, "raise the budget, or stop enforcing it"
	case b.Over():
		alert.Summary += ". Mounts still grow by themselves"
	case *b.Forecast > b.Monthly*clearShare:
		alert.Kind, alert.Summary = KindBudgetForecast, fmt.Sprintf("%s, and the forecast for the month is $%.2f", alert.Summary, *b.Forecast)
	default:
		return
	}
	f.add(finding{Alert: alert, holding: !b.Over() && *b.Forecast <= b.Monthly})
}
