package state

import (
	"reflect"
	"time"
)

// keepMonotonic gives the times in a decoded copy the monotonic readings that they have in the original.
// JSON drops those, and without one a step of the wall clock would count as elapsed time.
func keepMonotonic[T any](original, decoded *T) {
	known := map[time.Time]time.Time{}
	replaceTimes(reflect.ValueOf(original), func(t time.Time) time.Time {
		if t != t.Round(0) { // Equal would ignore the reading
			known[t.UTC()] = t
		}
		return t
	})
	replaceTimes(reflect.ValueOf(decoded), func(t time.Time) time.Time {
		if kept, ok := known[t.UTC()]; ok {
			return kept
		}
		return t
	})
}

// addMonotonic gives a reading to the times that an earlier process recorded. Only their age until now is by the wall clock.
func (n *Node) addMonotonic() {
	now := time.Now()
	replaceTimes(reflect.ValueOf(n), func(t time.Time) time.Time {
		if same := now.Add(t.Sub(now)); same.Equal(t) { // not the zero time, which is further off than a Duration holds
			return same
		}
		return t
	})
}

// replaceTimes visits every time under v. It writes only those that change, so it may also be used to read a shared value.
func replaceTimes(v reflect.Value, replace func(time.Time) time.Time) (changed bool) {
	switch kind := v.Kind(); {
	case !v.IsValid() || !v.CanInterface():
	case v.Type() == reflect.TypeFor[time.Time]():
		old, _ := reflect.TypeAssert[time.Time](v)
		if t := replace(old); t != old { // Equal would ignore the reading
			v.Set(reflect.ValueOf(t))
			return true
		}
	case kind == reflect.Pointer:
		return replaceTimes(v.Elem(), replace)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			changed = replaceTimes(v.Field(i), replace) || changed
		}
	case kind == reflect.Slice:
		for i := range v.Len() {
			changed = replaceTimes(v.Index(i), replace) || changed
		}
	case kind == reflect.Map:
		for _, key := range v.MapKeys() {
			entry := reflect.New(v.Type().Elem()).Elem() // a map's own entries cannot be set in place
			if entry.Set(v.MapIndex(key)); replaceTimes(entry, replace) {
				v.SetMapIndex(key, entry)
				changed = true
			}
		}
	}
	return changed
}
