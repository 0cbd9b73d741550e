// Package enrol proves which instance a node is, by its IAM role.
package enrol

// Settings is the section enrolment.
type Settings struct{}

// Validate reports the first setting at fault.
func (Settings) Validate() error { return nil }
