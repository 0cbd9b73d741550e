package guest

import (
	"context"
	_ "embed" // the root volume's recipe
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

//go:embed rootvolume.sh
var rootVolumeRecipe string

// RootVolumeGiB is the first size of a root volume.
const RootVolumeGiB = 8

// NewOnVolume makes a guest that is off, and whose root is a partition of a disk that can be resized. No state of it is
// saved, so it has to Boot. Set RootSerial first.
func (img *Image) NewOnVolume(ctx context.Context, progress io.Writer) (*Guest, error) {
	dir := filepath.Join(img.cache, "volume-"+img.release+"-"+digest(recipe, rootVolumeRecipe))
	unlock, err := img.lock(ctx, progress)
	if err != nil {
		return nil, err
	}
	err = buildOnce(dir, progress, "Partitioning a root volume (once)", func(dir string) error {
		return host(ctx, "sh", "-c", rootVolumeRecipe, "sh", filepath.Join(img.system, "root.img"), dir, fmt.Sprint(RootVolumeGiB<<30))
	})
	if unlock(); err != nil {
		return nil, err
	}
	g := &Guest{image: img}
	if err := g.makeDir(ctx); err != nil {
		return nil, err
	} else if err := overlay(ctx, g.path("root.qcow2"), filepath.Join(dir, "root.img"), "raw"); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}
