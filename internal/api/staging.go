package api

import "strings"

const (
	// MovesDir has a folder for each path that agentctl move has worked on, with its journal and its staging mount.
	MovesDir    = "/var/lib/highwater-move"
	stagingName = "/new"
	// OldSuffix is added to a path to name what a move has replaced there.
	OldSuffix = ".before-move"
	// ConditionOldVolumes is that of a mount that init made and a move has replaced, until it is destroyed or forgotten.
	ConditionOldVolumes = "old-volumes"
)

// Staging is where the mount that is to replace a path is filled.
func Staging(path string) string { return MovesDir + path + stagingName }

// Home is the path that a staging mount is meant for. Its settings, names and tags are that path's from the start.
// Any other path is its own home.
func Home(path string) string {
	if rest, ok := strings.CutPrefix(path, MovesDir+"/"); ok {
		if home, ok := strings.CutSuffix(rest, stagingName); ok {
			return "/" + home
		}
	}
	return path
}
