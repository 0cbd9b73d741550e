package move

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"highwater/internal/api"
	"highwater/internal/move/tree"
	"highwater/internal/wait"
	"highwater/lvm"
)

const (
	journalName, proofsName = "move.json", "move.proofs"
	// lockWait is how long the rsync of a move that was killed may take to end.
	lockWait = 10 * time.Second
)

// record is what a move remembers. Whether it has switched is not here: fstab alone says that.
type record struct {
	// Asked has the user's flags, and Init what the plan made of them.
	Asked api.Command `json:"asked"`
	Init  api.Command `json:"init"`
	Plan  Plan        `json:"plan"`
	// OldUUID is that of the filesystem that has the data, and Inode that of its top folder.
	OldUUID string `json:"old_uuid"`
	Inode   uint64 `json:"inode"`
	// Options are the old mount's that the new one keeps.
	Options []string `json:"options,omitempty"`
	// NewUUID is empty until the staging mount is made.
	NewUUID string `json:"new_uuid,omitempty"`
	// Mounts are the mount points that have been seen among the users, and so had to be unmounted.
	Mounts []string `json:"mounts,omitempty"`
	// Old is set before writers are barred.
	Old origin `json:"old,omitzero"`
	// Remounted is set before a mount is made read-only.
	Remounted bool `json:"remounted,omitempty"`
	// Result is set once the move is done.
	Result *Result `json:"result,omitempty"`
}

// journal is the folder of one path's move.
type journal struct{ dir string }

// load gives nil if there has been no move.
func (j journal) load() (*record, error) {
	path := filepath.Join(j.dir, journalName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := new(record)
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return r, nil
}

func (j journal) save(r *record) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = renameio.WriteFile(filepath.Join(j.dir, journalName), text, 0o600, renameio.WithTempDir(j.dir))
	}
	if err != nil {
		return fmt.Errorf("save the move's journal: %w", err)
	}
	return lvm.SyncDir(j.dir)
}

func (j journal) remove() error {
	j.dropProofs()
	if err := os.Remove(filepath.Join(j.dir, journalName)); err != nil {
		return err
	}
	return lvm.SyncDir(j.dir)
}

// lock makes the folder. Only root may enter it, since the data's own parents may be all that kept others out.
func (j journal) lock(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.Open(j.dir)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil; {
		if wait.Sleep(ctx, 100*time.Millisecond) != nil || time.Since(start) > lockWait {
			f.Close()
			return nil, errors.New("another agentctl move is at work on this path: wait for it, or interrupt it")
		}
	}
	return f, nil
}

type savedProofs struct {
	Boot   string
	Proofs tree.Proofs
}

// loadProofs gives none from before a boot: a power cut can lose a file's new ctime and keep its new content.
func (j journal) loadProofs() tree.Proofs {
	var saved savedProofs
	if f, err := os.Open(filepath.Join(j.dir, proofsName)); err == nil {
		defer f.Close()
		if gob.NewDecoder(f).Decode(&saved) == nil && saved.Boot != "" && saved.Boot == bootID() && saved.Proofs != nil {
			return saved.Proofs
		}
	}
	return tree.Proofs{}
}

// saveProofs may fail, which costs the next run only time.
func (j journal) saveProofs(proofs tree.Proofs) {
	if f, err := os.Create(filepath.Join(j.dir, proofsName)); err == nil {
		if errors.Join(gob.NewEncoder(f).Encode(savedProofs{bootID(), proofs}), f.Close()) != nil {
			j.dropProofs()
		}
	}
}

func (j journal) dropProofs() { _ = os.Remove(filepath.Join(j.dir, proofsName)) }

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}
