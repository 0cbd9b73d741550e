package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// EnforcementLapse is how long a node goes on enforcing a budget without word from the server.
	EnforcementLapse = time.Hour
	// ConditionOverBudget is that of a mount whose triggers may not buy.
	ConditionOverBudget = "over-budget"
)

// BudgetRequest sets the budget of a cluster, or with an empty name that of the fleet.
type BudgetRequest struct {
	Cluster string  `json:"cluster,omitempty"`
	Monthly float64 `json:"monthly_usd"`
	// Enforce stops the triggers from buying once the budget is spent.
	Enforce bool `json:"enforce,omitempty"`
}

// Budget is a budget and how it stands in the present calendar month, in UTC.
type Budget struct {
	BudgetRequest
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
	// Spent and Forecast are nil while the month's spend is not known.
	Spent    *float64 `json:"spent_usd"`
	Forecast *float64 `json:"forecast_usd"`
	// Unenforced counts the nodes under an enforced budget that do not accept policy, and so go on buying.
	Unenforced int `json:"unenforced_nodes"`
}

// Over says whether the budget is spent.
func (b Budget) Over() bool { return b.Spent != nil && *b.Spent >= b.Monthly }

// Name is the budget's in a sentence.
func (b BudgetRequest) Name() string {
	if b.Cluster == "" {
		return "the fleet's budget"
	}
	return "the budget of the cluster " + b.Cluster
}

// BudgetList has the fleet's budget first.
type BudgetList struct {
	// Month is written like 2026-01.
	Month   string   `json:"month"`
	Budgets []Budget `json:"budgets"`
}

// Budgets lists those that the token may see.
func (s *Server) Budgets(ctx context.Context) (BudgetList, error) {
	return send[BudgetList](ctx, s, http.MethodGet, "budgets", nil)
}

// SetBudget creates or replaces one.
func (s *Server) SetBudget(ctx context.Context, r BudgetRequest) (Budget, error) {
	return send[Budget](ctx, s, http.MethodPost, "budgets", r)
}

// RemoveBudget removes a cluster's, or with an empty name the fleet's.
func (s *Server) RemoveBudget(ctx context.Context, cluster string) error {
	_, err := send[struct{}](ctx, s, http.MethodDelete, "budgets?"+url.Values{"cluster": {cluster}}.Encode(), nil)
	return err
}

// ParseDollars reads an amount as people type it, such as 1500, $1,500.50 or 1.5k.
func ParseDollars(text string) (float64, error) {
	const amount = `(?i)^\$? ?(\d+|[1-9]\d{0,2}(?:[, _]\d{3})+)(\.\d{1,2})? ?(k?) ?(?:usd|\$)?$`
	m := regexp.MustCompile(amount).FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not an amount of dollars: write it like 1500 or 1500.50", text)
	}
	dollars, err := strconv.ParseFloat(strings.NewReplacer(",", "", " ", "", "_", "").Replace(m[1])+m[2], 64)
	if m[3] != "" {
		dollars *= 1000
	}
	return dollars, err
}
