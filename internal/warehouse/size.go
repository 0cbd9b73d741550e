package warehouse

import (
	"fmt"
	"strconv"
	"strings"
)

// MaxExecutors is the most that one group may have.
const MaxExecutors = 1000

// Size is a named number of executors in a group.
type Size struct {
	Name      string
	Executors int
}

// Sizes are the named sizes, smallest first.
func Sizes() []Size { return []Size{{"X-Small", 2}, {"Small", 10}, {"Medium", 20}, {"Large", 40}} }

// ParseSize reads a size's name, or a number of executors.
func ParseSize(text string) (executors int, err error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "")
	for _, s := range Sizes() {
		if strings.EqualFold(bare.Replace(text), bare.Replace(s.Name)) {
			return s.Executors, nil
		}
	}
	if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && n >= 1 && n <= MaxExecutors {
		return n, nil
	}
	return 0, fmt.Errorf("%.40q is not a size: use X-Small, Small, Medium, Large, or from 1 to %d executors", text, MaxExecutors)
}

// SizeName is the name of a group of so many executors, or "Custom".
func SizeName(executors int) string {
	for _, s := range Sizes() {
		if s.Executors == executors {
			return s.Name
		}
	}
	return "Custom"
}
