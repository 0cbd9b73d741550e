package tree

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// pair is a folder and its copy.
type pair struct {
	*testing.T
	from, to string
	proofs   Proofs
	writing  map[uint64]bool
}

func (p *pair) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *pair) at(name string) string { return filepath.Join(p.from, name) }

const sparseName = `dir/s[p]a*r\se`

func newPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{T: t, from: t.TempDir(), to: t.TempDir(), proofs: Proofs{}}
	p.must(os.Mkdir(p.at("dir"), 0o750))
	for _, name := range []string{"a", "b", "dir/new\nline"} {
		p.must(os.WriteFile(p.at(name), []byte("text"), 0o640))
	}
	p.must(os.Link(p.at("a"), p.at("dir/linked")))
	p.must(os.Symlink("nowhere", p.at("link")))
	p.must(unix.Mkfifo(p.at("pipe"), 0o600))
	p.must(unix.Setxattr(p.at("b"), "user.note", []byte(strings.Repeat("x", 300)), 0))
	p.overwrite(p.at(sparseName), 1<<39, "data")
	p.must(os.Truncate(p.at(sparseName), 1<<40))
	p.must(os.Link(p.at(sparseName), p.at("a-sparse")))
	return p
}

// overwrite keeps the time of a file that exists.
func (p *pair) overwrite(path string, at int64, text string) {
	p.Helper()
	was, missing := os.Stat(path)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	p.must(err)
	_, err = f.WriteAt([]byte(text), at)
	p.must(err)
	if p.must(f.Close()); missing == nil {
		p.must(os.Chtimes(path, time.Time{}, was.ModTime()))
	}
}

func (p *pair) survey() *Survey {
	p.Helper()
	s, err := Walk(p.Context(), p.from)
	p.must(err)
	return s
}

func (p *pair) verify() Differences {
	p.Helper()
	found, err := p.proofs.Verify(p.Context(), p.survey(), p.to, p.writing, func(float64) {})
	p.must(err)
	return found
}

func (p *pair) copy() {
	p.Helper()
	rsync, err := FindRsync(p.Context())
	p.must(err)
	p.must(rsync.Copy(p.Context(), p.survey(), p.to, p.writing, func(float64) {}))
}

func (p *pair) copyAndCheck() {
	p.Helper()
	p.copy()
	if found := p.verify(); found.Count > 0 {
		p.Fatalf("after a copy: %+v", found)
	}
}

func (p *pair) inode(name string) uint64 {
	st, err := stat(p.at(name))
	p.must(err)
	return st.Ino
}

func TestATerabyteOfHolesIsNeitherCountedNorReadNorWritten(t *testing.T) {
	p := newPair(t)
	p.must(os.Link(p.at("b"), filepath.Join(t.TempDir(), "outside")))
	p.copyAndCheck()
	s := p.survey()
	copied, err := Walk(t.Context(), p.to)
	if p.must(err); s.Files != 8 || copied.Files != 8 || s.Bytes > 1<<20 || copied.Bytes > 1<<20 || s.LinkedOutside != 1 {
		t.Errorf("%+v\n%+v", s, copied)
	}
}

func TestEveryDifferenceIsFoundAndMended(t *testing.T) {
	relink := func(p *pair) { // the same bytes, mode and time, in a file of its own
		was, _ := os.Stat(p.at("a"))
		dir, _ := os.Stat(p.at("dir"))
		p.must(os.Remove(p.at("dir/linked")))
		p.must(os.WriteFile(p.at("dir/linked"), []byte("text"), 0o640))
		p.must(os.Chtimes(p.at("dir"), time.Time{}, dir.ModTime()))
		p.must(os.Chtimes(p.at("dir/linked"), time.Time{}, was.ModTime()))
	}
	for name, change := range map[string]func(*pair){
		"content":         func(p *pair) { p.overwrite(p.at("a"), 1, "E") },
		"content, copy's": func(p *pair) { p.overwrite(filepath.Join(p.to, "b"), 1, "E") },
		"content, a hole": func(p *pair) { p.overwrite(p.at(sparseName), 1<<30, "E") },
		"content, stray":  func(p *pair) { p.overwrite(filepath.Join(p.to, sparseName), 1<<30, "E") },
		"mode":            func(p *pair) { p.must(os.Chmod(p.at("dir"), 0o700)) },
		"time":            func(p *pair) { p.must(os.Chtimes(p.at("b"), time.Time{}, time.Unix(1e9, 1))) },
		"attributes":      func(p *pair) { p.must(unix.Removexattr(p.at("b"), "user.note")) },
		"hard links":      relink,
		"time, deletion":  func(p *pair) { p.must(os.RemoveAll(p.at("dir"))) },
		"time, new kind": func(p *pair) {
			p.must(os.Rename(p.at("dir"), p.at("other")))
			p.must(os.Remove(p.at("b")))
			p.must(os.Rename(p.at("other"), p.at("b")))
			p.must(os.Symlink("b", p.at("dir")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			time.Sleep(60 * time.Millisecond) // so that there are proofs to get past
			if p.copyAndCheck(); len(p.proofs) != 4 {
				t.Fatalf("%d proofs", len(p.proofs))
			}
			before := p.survey()
			change(p)
			if what, _, _ := strings.Cut(name, ","); !strings.Contains(p.verify().First, what) {
				t.Errorf("no difference in %s is found", what)
			}
			if ofCopy := strings.HasSuffix(name, "copy's") || strings.HasSuffix(name, "stray"); p.survey().Same(before) != ofCopy {
				t.Error("the surveys do not tell whether the original has changed")
			}
			p.copyAndCheck()
		})
	}
}

func TestAWriteToADirtyMappedPageIsFound(t *testing.T) {
	p := newPair(t)
	f, err := os.OpenFile(p.at("b"), os.O_RDWR, 0)
	p.must(err)
	defer f.Close()
	page, err := unix.Mmap(int(f.Fd()), 0, 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	p.must(err)
	page[0], p.writing = 'n', map[uint64]bool{p.inode("b"): true}
	time.Sleep(60 * time.Millisecond)
	p.copyAndCheck()
	if _, proven := p.proofs[p.inode("b")]; proven {
		t.Error("a mapped file has a proof")
	}
	page[0], p.writing = 'T', nil
	if p.must(unix.Munmap(page)); p.verify().Count == 0 {
		t.Error("the write is not found")
	}
}

func TestASparseFileThatIsBeingWrittenIsKeptFromRsync(t *testing.T) {
	p := newPair(t)
	p.must(os.Chmod(p.at(sparseName), 0o644))
	p.writing = map[uint64]bool{p.inode(sparseName): true}
	p.copy()
	if info, err := os.Stat(filepath.Join(p.to, sparseName)); err != nil || info.Mode() != 0o600 {
		t.Errorf("rsync has been at it: %v, %v", info, err)
	}
	p.writing = nil
	p.copyAndCheck()
}

func TestAMissingRsyncIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := FindRsync(t.Context()); err == nil || !strings.Contains(err.Error(), "install the package rsync") {
		t.Error(err)
	}
}

func TestAStoreThroughAnUnseenMappingIsFound(t *testing.T) {
	p := newPair(t)
	f, err := os.OpenFile(p.at("b"), os.O_RDWR, 0)
	p.must(err)
	defer f.Close()
	page, err := unix.Mmap(int(f.Fd()), 0, 4, unix.PROT_WRITE|unix.PROT_READ, unix.MAP_SHARED)
	p.must(err)
	defer func() { p.must(unix.Munmap(page)) }()
	p.must(Rsync{}.Copy(t.Context(), p.survey(), p.to, nil, func(float64) {}))
	page[0] = 't' // dirty, though as it was
	info, err := f.Stat()
	p.must(err)
	p.must(os.Chtimes(filepath.Join(p.to, "b"), time.Time{}, info.ModTime()))
	time.Sleep(100 * time.Millisecond) // for the ctime to settle
	if found := p.verify(); found.Count != 0 {
		t.Fatal(found)
	}
	page[0] = 'T'
	if p.verify().Count != 1 {
		t.Error("the stale copy passes")
	}
}
