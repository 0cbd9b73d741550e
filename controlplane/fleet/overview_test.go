package fleet

import (
	"context"
	"time"

	"highwater/internal/api"
)

func (r *rig) Overview(ctx context.Context, cluster string, from, to time.Time) (api.Fleet, error) {
	return must(r.Snapshot()).Overview(ctx, cluster, from, to)
}
