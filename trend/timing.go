package trend

import "time"

const (
	// initialLead is the lead time before any growth has been measured. Each measured growth halves its weight.
	initialLead = 30 * time.Second
	// detectionDelay is how long a Meter takes to detect a new writer.
	detectionDelay = 3 * time.Second
	// leadSamples is the number of recent growths that the lead time is based on.
	leadSamples = 8
	// maxLead keeps one outage from inflating the lead time.
	maxLead = 2 * time.Minute
)

// Lead is how long to allow for a growth, given how long those before took, oldest first.
func Lead(seen []time.Duration) time.Duration {
	seen = seen[max(0, len(seen)-leadSamples):]
	lead := initialLead >> len(seen)
	for _, took := range seen {
		lead = max(lead, min(took, maxLead)*5/4+detectionDelay)
	}
	return min(lead, maxLead)
}

// Stall is how long to wait for a growth in place before attaching a volume instead.
func Stall(lead time.Duration) time.Duration { return max(lead, 20*time.Second) }

// EC2's limits on growing one volume in place.
const (
	MaxChanges   = 4
	ChangeWindow = 24 * time.Hour
)

// Cooldown is about how long a volume takes no other change after one that left it at this size.
func Cooldown(sizeGiB int) time.Duration {
	return max(5*time.Minute, 6*time.Hour/1024*time.Duration(sizeGiB))
}
