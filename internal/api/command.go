package api

// Verb names a command that changes something on a node.
type Verb string

// The commands of the local API.
const (
	Init    Verb = "init"
	Adopt   Verb = "adopt"
	Recover Verb = "recover"
	Expand  Verb = "expand"
	Shrink  Verb = "shrink"
	Pause   Verb = "pause"
	Resume  Verb = "resume"
	Keep    Verb = "keep"
	Forget  Verb = "forget"
	Destroy Verb = "destroy"
	// Rehome ends a move: the record of the path's staging mount, which is mounted at the path now, becomes the path's.
	Rehome Verb = "rehome"
)

// Command is a request to an agent. Each verb reads only the fields that name it.
type Command struct {
	Verb Verb `json:"verb"`
	// Path is the mount point. For pause and resume, empty means every mount.
	Path string `json:"path"`
	// Size (init) is the first size, or zero for the default.
	Size Size `json:"size_bytes,omitempty"`
	// Filesystem (init) is empty for the default.
	Filesystem string `json:"filesystem,omitempty"`
	// Keep (init) makes the volumes outlive the instance.
	Keep bool `json:"keep,omitempty"`
	// Device (init) is a blank disk to begin on, instead of a new volume.
	Device string `json:"device,omitempty"`
	// From (recover) is the instance that left the volumes, and Group, if it left several sets, the one to take.
	From  string `json:"from,omitempty"`
	Group string `json:"vg,omitempty"`
	// Timeout (init, adopt, recover) is how many seconds to wait for EC2, or zero for the default.
	Timeout float64 `json:"timeout_seconds,omitempty"`
	// Settings (init, adopt, recover) are stored with the mount, under their names in the settings file.
	Settings map[string]string `json:"settings,omitempty"`
	// By and To (expand) exclude each other. Shrink takes To.
	By Size `json:"by_bytes,omitempty"`
	To Size `json:"to_bytes,omitempty"`
	// DryRun (expand, shrink, destroy) checks and describes, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// NoSuchDisk is in the error of an init whose Device the node does not have.
const NoSuchDisk = "is not a whole disk of this node"

// Result is the end of a command that worked.
type Result struct {
	Message string `json:"message"`
	// Changed is false for a dry run, and when there was nothing to do.
	Changed bool   `json:"changed"`
	Event   *Event `json:"event,omitempty"`
}

// Progress is one line of the reply to a Command: steps first, then a Result or an Error.
type Progress struct {
	Step   string  `json:"step,omitempty"`
	Result *Result `json:"result,omitempty"`
	Error  string  `json:"error,omitempty"`
}
