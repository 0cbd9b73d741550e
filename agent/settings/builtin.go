package settings

import (
	"time"

	"highwater/internal/api"
	"highwater/trend"
)

// Facts are what the node shows of a mount, as far as its settings depend on that.
type Facts struct {
	// Plain means that it is not on LVM, and OneVolume that it is, and should stay on the one volume that it has.
	Plain, OneVolume bool
	// Kubelet means that the kubelet or containerd keep their data on it.
	Kubelet bool
	// Unmade means that init is making it, or is about to.
	Unmade bool
	// FirstSize is the root filesystem's size when it was first watched.
	FirstSize int64
}

func builtIn(path string, facts Facts) Mount {
	m := Mount{
		Policy: trend.Default(), MaxSize: 8 * api.TiB, Strategy: trend.Auto, MaxHold: 2 * time.Minute, Making: Making{Filesystem: "xfs"},
	}
	if path == "/" { // which is often small, and is more often filled by a runaway log than by data
		m.MaxSize, m.Policy.MinFree, m.Policy.MaxHeadroom = max(512*api.GiB, 2*facts.FirstSize), 2*api.GiB, 0.25
	}
	if facts.Kubelet { // which by default deletes images, and may evict pods, from 85%
		m.Policy.MaxUsed = 0.8
	}
	if facts.OneVolume {
		m.Strategy = trend.Modify
	}
	return m
}
