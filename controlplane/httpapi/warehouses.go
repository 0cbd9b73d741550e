package httpapi

import (
	"context"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

func (h *Handler) warehouses(ctx context.Context, _ *struct{}) (api.WarehouseList, error) {
	return h.Warehouses.List(ctx)
}

func (h *Handler) warehouse(ctx context.Context, in *ByID) (api.WarehouseDetail, error) {
	return h.Warehouses.Detail(ctx, in.ID)
}

type warehouseSeriesQuery struct {
	ByID
	Range
}

func (h *Handler) warehouseSeries(ctx context.Context, in *warehouseSeriesQuery) (api.WarehouseSeries, error) {
	from, to, err := in.closed()
	if err != nil {
		return api.WarehouseSeries{}, err
	}
	return h.Warehouses.Series(ctx, in.ID, from, to)
}

type decisionQuery struct {
	ByID
	Range
	Paging
	Actions bool               `query:"actions" doc:"Leave out the decisions to change nothing."`
	Only    store.DecisionKind `query:"only" enum:"actions,resizes,start-troubles" doc:"Resizes include those of observe-only."`
}

func (h *Handler) decisions(ctx context.Context, in *decisionQuery) (api.DecisionPage, error) {
	from, to, err := in.open()
	if err == nil {
		err = h.Warehouses.Check(in.ID)
	}
	if err != nil {
		return api.DecisionPage{}, err
	}
	if in.Actions {
		in.Only = store.Actions
	}
	return h.Store.Decisions(ctx,
		store.DecisionQuery{Warehouse: in.ID, From: from, To: to, Only: in.Only, Before: in.Before, Limit: in.Limit})
}

type controlInput struct {
	ByID
	Body api.ControlRequest
}

func (h *Handler) control(ctx context.Context, in *controlInput) (api.ControlResult, error) {
	return h.Warehouses.Control(ctx, in.ID, in.Body, callerOf(ctx).name)
}

type warehouseSettingsInput struct {
	ByID
	Body api.SettingsRequest
}

func (h *Handler) changeWarehouseSettings(ctx context.Context, in *warehouseSettingsInput) (api.SettingsResult, error) {
	return h.Warehouses.ChangeSettings(ctx, in.ID, in.Body, callerOf(ctx).name)
}
