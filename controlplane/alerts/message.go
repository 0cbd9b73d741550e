package alerts

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits of texts, in characters.
const (
	maxPath    = 128
	maxSummary = 500
	maxCure    = 300
)

// slackListed is how many alerts a Slack message spells out.
const slackListed = 5

func title(kind string) string {
	switch kind {
	case KindWillFill:
		return "full or about to fill"
	case KindAtMaximum:
		return "at the maximum"
	case KindSpend:
		return "fleet spend over its limit"
	case KindGrowth:
		return "fleet growth over its limit"
	case KindOrphans:
		return "orphaned volumes"
	}
	return strings.ReplaceAll(kind, "-", " ")
}

// clean makes one line of bounded length, so that a node's text cannot pass for a line of ours.
func clean(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}

// link leads to the page that shows a notification's alerts.
func link(n notification, publicURL string) string {
	switch base := strings.TrimRight(publicURL, "/"); {
	case base == "":
		return ""
	case n.Kind == KindOrphans || n.Kind == KindSweepFailing:
		return base + "/orphans"
	case n.Alerts[0].Warehouse != "" && n.Count > 1:
		return base + "/warehouses"
	case n.Alerts[0].Warehouse != "":
		return base + "/warehouses/" + url.PathEscape(n.Alerts[0].Warehouse)
	case n.Alerts[0].NodeID == "":
		return base + "/"
	case n.Count > 1:
		return base + "/nodes"
	default:
		return base + "/nodes/" + url.PathEscape(n.Alerts[0].NodeID)
	}
}

// encode makes a request's body. missed is how many notifications before this one the webhook will never get.
func encode(hook Webhook, n notification, missed int64, publicURL string) ([]byte, error) {
	if hook.is(FormatSlack) {
		return json.Marshal(map[string]any{
			"text": slackText(n, missed, link(n, publicURL)), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
		})
	}
	return json.Marshal(struct {
		notification
		URL    string `json:"url,omitempty"`
		Missed int64  `json:"missed,omitempty"`
	}{n, link(n, publicURL), missed})
}

func slackText(n notification, missed int64, link string) string {
	state := strings.ToUpper(string(severityOf(n.Kind)))
	if n.Status == statusResolved {
		state = "RESOLVED"
	}
	lines := []string{fmt.Sprintf("Highwater %s: %s", state, title(n.Kind))}
	if n.Count > 1 {
		lines[0] += fmt.Sprintf(" (%d alerts)", n.Count)
	}
	listed := n.Alerts[:min(len(n.Alerts), slackListed)]
	for i, alert := range listed {
		lines = append(lines, "• "+alert.Summary)
		if alert.Cure != "" && (i+1 == len(listed) || listed[i+1].Cure != alert.Cure) {
			lines = append(lines, "   Cure: "+alert.Cure)
		}
	}
	if more := n.Count - len(listed); more > 0 {
		lines = append(lines, fmt.Sprintf("… and %d more", more))
	}
	if missed > 0 {
		lines = append(lines, fmt.Sprintf("Notifications dropped while this webhook was failing: %d", missed))
	}
	if link != "" {
		lines = append(lines, link)
	}
	// Slack's mentions and links need angle brackets. The zero-width space is for its imitators, which act on a bare @channel.
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b").Replace(strings.Join(lines, "\n"))
}
