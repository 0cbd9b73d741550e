package api

import "fmt"

// Errorf makes an error that errors.Is matches with kind, and whose text, which is for people, does not repeat the kind.
func Errorf(kind error, format string, args ...any) error {
	return kindError{kind, fmt.Sprintf(format, args...)}
}

type kindError struct {
	kind error
	text string
}

func (e kindError) Error() string { return e.text }
func (e kindError) Unwrap() error { return e.kind }
