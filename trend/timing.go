package trend

import "time"

const (
	// cautiousLead is the lead time of a node that has seen no growth. Each growth seen halves its weight.
	cautiousLead = 30 * time.Second
	// noticing is how long a Meter takes to see a writer start.
	noticing = 3 * time.Second
	// remembered is the number of growths that the lead time follows.
	remembered = 8
	// maxLead keeps one outage from setting the pace.
	maxLead = 2 * time.Minute
)

// Lead is how long to allow for a growth, given how long those before took, oldest first.
func Lead(seen []time.Duration) time.Duration {
	seen = seen[max(0, len(seen)-remembered):]
	lead := cautiousLead >> len(seen)
	for _, took := range seen {
		lead = max(lead, min(took, maxLead)*5/4+noticing)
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
