//go:build packages

package packaging

import (
	"encoding/json"
	"strings"
	"testing"
)

// internal/lab/engines runs the image for this machine under the chart.
func TestImageHoldsEachProcessorsServer(t *testing.T) {
	dist := t.TempDir()
	run(t, "..", "make", "image", "VERSION=v1.2.3", "DIST="+dist)
	run(t, dist, "tar", "-xf", "highwater-server_1.2.3.oci.tar")
	type link struct {
		Digest   string
		Platform struct{ Architecture string }
	}
	blob := func(l link) string { return dist + "/blobs/" + strings.Replace(l.Digest, ":", "/", 1) }
	open := func(path string) (list struct{ Manifests, Layers []link }) {
		must(0, json.Unmarshal([]byte(read(t, path)), &list))(t)
		return list
	}
	images := open(blob(open(dist + "/index.json").Manifests[0])).Manifests
	if len(images) != 2 || images[0].Platform == images[1].Platform {
		t.Fatalf("got %+v", images)
	}
	for _, image := range images {
		root := t.TempDir()
		for _, layer := range open(blob(image)).Layers {
			run(t, root, "tar", "-xzf", blob(layer))
		}
		// Each emulator refuses a program for another processor.
		emulator := map[string]string{"amd64": "qemu-x86_64-static", "arm64": "qemu-aarch64-static"}[image.Platform.Architecture]
		contains(t, run(t, root, emulator, "usr/bin/highwater-server", "--version"), "version 1.2.3")
	}
}
