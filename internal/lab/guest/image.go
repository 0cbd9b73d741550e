package guest

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed" // the image's recipe
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

//go:embed image.sh
var recipe string

// warmUp runs before the booted state is saved, so that no guest pays for first uses.
const warmUp = `set -e
systemctl is-system-running --wait || { systemctl --failed; exit 1; }
modprobe -a dm_mod xfs btrfs
lvs; lsblk; blkid; curl --version; tar --version; journalctl -n1
cat /sbin/mkfs.xfs /sbin/mkfs.ext4 /sbin/mkfs.btrfs /sbin/xfs_growfs /sbin/resize2fs /bin/btrfs >/dev/null
sync`

// The Debian releases that a guest can run.
const (
	Bookworm = "bookworm"
	Trixie   = "trixie"
)

// Image is a built system and a saved state of it, booted. Both are read-only.
type Image struct {
	cache, system, booted string
	release, accel        string
}

// Prepare returns the cached image of a release, or with "" that of HIGHWATER_LAB_RELEASE or Bookworm, building
// what is missing and saying so on progress.
// Building the system needs root, so other users are asked for sudo.
func Prepare(ctx context.Context, release string, progress io.Writer) (*Image, error) {
	img, err := locate(ctx, release)
	if err != nil {
		return nil, err
	}
	unlock, err := img.lock(ctx, progress)
	if err != nil {
		return nil, err
	}
	defer unlock()

	err = buildOnce(img.system, progress, "Building the lab's image of Debian "+img.release+" (once; a minute or two)",
		func(dir string) error { return buildSystem(ctx, dir, img.release, progress) })
	if err != nil {
		return nil, fmt.Errorf("build the image: %w", err)
	}
	err = buildOnce(img.booted, progress, "Booting the image to save its state (once; under a minute)",
		func(dir string) error { return img.saveBooted(ctx, dir) })
	if err != nil {
		return nil, fmt.Errorf("save the booted state: %w", err)
	}
	return img, nil
}

// CacheDir returns the folder that holds images and running guests' disks, creating it if need be.
func CacheDir() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "highwater-lab")
	return dir, os.MkdirAll(dir, 0o700)
}

func locate(ctx context.Context, release string) (*Image, error) {
	img := &Image{
		accel: os.Getenv("HIGHWATER_LAB_ACCEL"), release: strings.ToLower(cmp.Or(release, os.Getenv("HIGHWATER_LAB_RELEASE"), Bookworm)),
	}
	if img.release != Bookworm && img.release != Trixie {
		return nil, fmt.Errorf("the lab has no release %q: use %s or %s", img.release, Bookworm, Trixie)
	}
	switch img.accel = strings.ToLower(img.accel); img.accel {
	case "":
		img.accel = "tcg"
	case "tcg", "kvm":
	default:
		return nil, fmt.Errorf("HIGHWATER_LAB_ACCEL is %q: use tcg or kvm", img.accel)
	}
	version, err := exec.CommandContext(ctx, qemuProgram, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%w (scripts/lab-deps.sh installs what the lab needs)", err)
	}
	if img.cache, err = CacheDir(); err != nil {
		return nil, err
	}
	img.system = filepath.Join(img.cache, "system-"+img.release+"-"+digest(recipe))
	img.booted = filepath.Join(img.cache, "booted-"+digest(recipe, warmUp, string(version), strings.Join(img.machine(""), " ")))
	return img, nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:6])
}

// lock guards the making and removing of folders in the cache.
func (img *Image) lock(ctx context.Context, progress io.Writer) (unlock func(), err error) {
	return await(ctx, flock.New(filepath.Join(img.cache, "lock")), progress, "Waiting for another process to prepare the lab")
}

// TakeTurn waits until no other holder of a turn is left on this machine, whoever its user is.
func TakeTurn(ctx context.Context, progress io.Writer) (release func(), err error) {
	// QEMU's own binary is a file that every user can lock and none has to create.
	path, err := exec.LookPath(qemuProgram)
	if err != nil {
		return nil, fmt.Errorf("%w (scripts/lab-deps.sh installs what the lab needs)", err)
	}
	return await(ctx, flock.New(path, flock.SetFlag(os.O_RDONLY)), progress, "Waiting for another test's guest to finish")
}

func await(ctx context.Context, lock *flock.Flock, progress io.Writer, waiting string) (func(), error) {
	got, err := lock.TryLock()
	if err == nil && !got {
		fmt.Fprintln(progress, waiting)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// buildOnce makes dir appear whole or not at all.
func buildOnce(dir string, progress io.Writer, title string, build func(dir string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	fmt.Fprintln(progress, title)
	began := time.Now()
	// A fresh name each time: a killed build may have left mounts in its folder.
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	if err := build(partial); err != nil {
		_ = exec.CommandContext(context.Background(), "rm", "-rf", "--one-file-system", partial).Run()
		return err
	}
	fmt.Fprintf(progress, "Done in %s\n", time.Since(began).Round(time.Second))
	return os.Rename(partial, dir)
}

func buildSystem(ctx context.Context, dir, release string, progress io.Writer) error {
	script := filepath.Join(dir, "image.sh")
	if err := os.WriteFile(script, []byte(recipe), 0o600); err != nil {
		return err
	}
	argv := []string{"sh", script, dir, fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), release}
	if os.Geteuid() != 0 {
		argv = append([]string{"sudo", "--preserve-env=http_proxy,https_proxy"}, argv...)
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = progress, progress
	// Killing it would leave the tree's /proc and /dev mounted.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd.Run()
}

func (img *Image) saveBooted(ctx context.Context, dir string) error {
	g := &Guest{image: img, dir: dir}
	defer g.PowerOff()
	if err := overlay(ctx, g.path("root.qcow2"), filepath.Join(img.system, "root.img"), "raw"); err != nil {
		return err
	}
	if err := g.Boot(ctx); err != nil {
		return err
	}
	if _, err := g.Output(ctx, "sh", "-c", warmUp); err != nil {
		return err
	}
	g.hangUp()
	return g.vm.save(ctx)
}

// overlay makes a copy-on-write disk. Its folder and that of base are siblings in the cache.
func overlay(ctx context.Context, path, base, format string) error {
	relative := filepath.Join("..", filepath.Base(filepath.Dir(base)), filepath.Base(base))
	return host(ctx, "qemu-img", "create", "-q", "-f", "qcow2", "-F", format, "-b", relative, path)
}

func host(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}
