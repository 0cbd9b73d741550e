// Image writes the server's container image as an OCI archive, with no base image and no daemon.
// The same programs give the same bytes.
//
// Usage: image VERSION LICENSE OUTPUT.tar ARCH=PROGRAM...
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	// user is a number, by which Kubernetes can tell that it is not root.
	user    = 65532
	program = "usr/bin/highwater-server"
	data    = "var/lib/highwater-server"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 4 {
		return errors.New("it takes VERSION LICENSE OUTPUT.tar ARCH=PROGRAM...: run it through make image")
	}
	license, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	base, err := layer(baseFiles(license))
	if err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	for _, build := range args[3:] {
		arch, path, _ := strings.Cut(build, "=")
		image, err := imageOf(base, args[0], arch, path)
		if err != nil {
			return fmt.Errorf("%s: %w", arch, err)
		}
		index = mutate.AppendManifests(index,
			mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	return save(index, args[0], args[2])
}

// file is a folder if its name ends in a slash.
type file struct {
	name    string
	mode    int64
	owner   int
	content []byte
}

func baseFiles(license []byte) []file {
	// Mozilla's roots, at the version in go.mod, rather than whatever the building machine trusts.
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // a PEM file cannot say that a root is only partly trusted
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	var files []file
	for _, name := range strings.Fields("etc/ etc/highwater/ etc/ssl/ etc/ssl/certs/ usr/ usr/bin/ var/ var/lib/") {
		files = append(files, file{name: name, mode: 0o755})
	}
	return append(files,
		file{name: "tmp/", mode: 0o1777},
		file{name: data + "/", mode: 0o700, owner: user},
		file{name: "LICENSE", mode: 0o644, content: license},
		file{name: "etc/passwd", mode: 0o644, content: fmt.Appendf(nil, "highwater-server:x:%[1]d:%[1]d::/%s:/sbin/nologin\n", user, data)},
		file{name: "etc/group", mode: 0o644, content: fmt.Appendf(nil, "highwater-server:x:%d:\n", user)},
		file{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: roots},
	)
}

func imageOf(base v1.Layer, version, arch, path string) (v1.Image, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	top, err := layer([]file{{name: program, mode: 0o755, content: content}})
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		Entrypoint: []string{"/" + program},
		User:       fmt.Sprintf("%[1]d:%[1]d", user),
		// The server then keeps its data where the packaged service does.
		Env:          []string{"PATH=/usr/bin", "XDG_STATE_HOME=/var/lib"},
		WorkingDir:   "/",
		ExposedPorts: map[string]struct{}{"8470/tcp": {}},
		Labels: map[string]string{
			"org.opencontainers.image.title":    "highwater-server",
			"org.opencontainers.image.version":  version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		},
	}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, base, top)
}

func layer(files []file) (v1.Layer, error) {
	content, err := archive(files)
	if err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

func archive(files []file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Mode: f.mode, Uid: f.owner, Gid: f.owner, Size: int64(len(f.content)), ModTime: time.Unix(0, 0)}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

func save(index v1.ImageIndex, version, output string) error {
	dir, err := os.MkdirTemp("", "image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := folder.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": version})); err != nil {
		return err
	}
	var files []file
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		f := file{name: name + "/", mode: 0o755}
		if !entry.IsDir() {
			f = file{name: name, mode: 0o644}
			f.content, err = os.ReadFile(dir + "/" + name)
		}
		files = append(files, f)
		return err
	})
	if err != nil {
		return err
	}
	content, err := archive(files)
	if err != nil {
		return err
	}
	return os.WriteFile(output, content, 0o644)
}
