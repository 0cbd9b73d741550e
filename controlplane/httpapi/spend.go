package httpapi

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"highwater/controlplane/fleet"
	"highwater/controlplane/spend"
	"highwater/internal/api"
	"highwater/internal/table"
)

type spendQuery struct {
	spend.Query
	Page    int `query:"page" minimum:"1" maximum:"1000000" default:"1"`
	PerPage int `query:"per_page" minimum:"1" maximum:"10000" default:"50"`
}

func (h *Handler) spendReport(ctx context.Context, q spend.Query) (r api.SpendReport, err error) {
	if q.Scope, err = visible(ctx, q.Cluster); err == nil && q.NoCluster {
		err = permit(ctx, api.RoleViewer, "")
	}
	if err != nil {
		return r, err
	}
	return spend.Report(ctx, h.Store, q, time.Now())
}

func (h *Handler) spend(ctx context.Context, in *spendQuery) (api.SpendReport, error) {
	r, err := h.spendReport(ctx, in.Query)
	r.Rows, r.Baseline = fleet.PageOf(r.Rows, in.Page, in.PerPage), h.Fleet.Baseline()
	if o, err := h.Orphans.Current(ctx); err == nil && o.Checked != nil && callerOf(ctx).may(api.RoleViewer) {
		r.OrphansMonthlyCost = &o.MonthlyCost
	}
	return r, err
}

type csvFile struct {
	Type        string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	Body        []byte
}

func (h *Handler) spendFile(ctx context.Context, q *spend.Query) (*csvFile, error) {
	r, err := h.spendReport(ctx, *q)
	if err != nil {
		return nil, err
	}
	text := bytes.NewBufferString("\ufeff") // or Excel misreads names that are not ASCII
	err = table.Write(text, r.Table())
	disposition := fmt.Sprintf(`attachment; filename="highwater-%s-%s-%s.csv"`, r.By, r.From, r.To)
	return &csvFile{"text/csv; charset=utf-8", disposition, text.Bytes()}, err
}

func asCSV(op *huma.Operation) {
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{"text/csv": {}}}}
}
