package api

// Spend is over a period. Saving is Fixed less Paid, and may be negative.
type Spend struct {
	Paid     float64 `json:"spend_usd"`
	Fixed    float64 `json:"fixed_usd"`
	Saving   float64 `json:"saving_usd"`
	GiBHours float64 `json:"gib_hours"`
	// Growth is the change in the space used, on each node while it reported.
	Growth int64 `json:"growth_bytes"`
}

// SpendRow is a cluster, a node or a month. Name is empty for the nodes with no cluster,
// and for nodes of months that are kept only by cluster.
type SpendRow struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	NodeID  string `json:"node_id,omitempty"`
	Spend
}

// SpendReport is what the volumes cost between two days in UTC, both included.
type SpendReport struct {
	From  string `json:"from"`
	To    string `json:"to"`
	By    string `json:"by"`
	Total Spend  `json:"total"`
	// Baseline says how fixed disks are priced.
	Baseline string `json:"baseline"`
	// OrphansMonthlyCost is the whole fleet's, now, and is in no other figure. It is null if that is not known.
	OrphansMonthlyCost *float64 `json:"orphans_monthly_cost_usd"`
	// Rows is a page of Count.
	Rows     []SpendRow `json:"rows"`
	Count    int        `json:"count"`
	Clusters []string   `json:"clusters"`
}

// Table is the rows for a spreadsheet, under a header.
func (r SpendReport) Table() [][]any {
	rows := [][]any{{"from", "to", r.By, "cluster", "spend_usd", "fixed_usd", "saving_usd", "gib_hours", "growth_bytes"}}
	type day string // which a spreadsheet should take for a date
	for _, row := range r.Rows {
		rows = append(rows, []any{day(r.From), day(r.To), row.Name, row.Cluster, row.Paid, row.Fixed, row.Saving, row.GiBHours, row.Growth})
	}
	for i := 0; i < len(rows) && r.By != "node"; i++ {
		rows[i] = append(rows[i][:3], rows[i][4:]...)
	}
	return rows
}
