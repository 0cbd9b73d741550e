package lvm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// fakeLVM uses a devices file. Its lvchange runs for as long as the file "hold" lies beside it.
const fakeLVM = `#!/bin/sh
case $1 in
lvmconfig) printf 'devices {\n\tuse_devicesfile=1\n\tdevicesfile="system.devices"\n}\n' ;;
lvchange) touch "${0%/*}/running"; while [ -e "${0%/*}/hold" ]; do sleep 0.05; done ;;
esac
`

func TestABusyGroupHoldsUpNoOtherUnderADevicesFile(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "devices"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"lvm": fakeLVM, "hold": "", "devices/system.devices": "IDTYPE=sys_wwid\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	n := &Node{LockDir: dir, ConfigDir: dir, Observe: func([]string, time.Duration, error) {}}
	if f, err := n.devicesFile(t.Context()); err != nil || f.path == "" {
		t.Fatalf("the devices file is not in use: %v", err)
	}
	// The deadline only ends a wait that would otherwise last for good.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	disks := []Disk{{Path: filepath.Join(dir, "disk")}}
	operations := map[string]func(vg string) error{
		"ExtendGroup": func(vg string) error { return n.ExtendGroup(ctx, vg, disks) },
		"Admit":       func(vg string) error { return n.Admit(ctx, vg, disks) },
		"Dismiss":     func(vg string) error { return n.Dismiss(ctx, vg, disks[0]) },
		"Read": func(vg string) error {
			if _, err := n.Read(ctx, vg); errors.Is(err, context.DeadlineExceeded) { // the fake prints no report
				return err
			}
			return nil
		},
	}

	var busy sync.WaitGroup
	defer busy.Wait()
	defer os.Remove(filepath.Join(dir, "hold"))
	busy.Go(func() { _ = n.Refresh(ctx, "busy", "lv") })
	for _, err := os.Stat(filepath.Join(dir, "running")); err != nil; _, err = os.Stat(filepath.Join(dir, "running")) {
		if time.Sleep(10 * time.Millisecond); ctx.Err() != nil {
			t.Fatal("lvchange never ran")
		}
	}
	for name, operation := range operations {
		busy.Go(func() {
			if err := operation("busy"); err != nil {
				t.Errorf("%s on the busy group, once it was free: %v", name, err)
			}
		})
	}
	time.Sleep(3 * lockPoll) // they reach their wait
	for name, operation := range operations {
		if err := operation("other"); err != nil {
			t.Errorf("%s on another group: %v", name, err)
		}
	}
}
