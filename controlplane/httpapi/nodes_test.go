package httpapi

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"highwater/internal/api"
)

func TestANodeCannotTakeOverAnother(t *testing.T) {
	r := newRig(t)
	a, b := r.node("a"), r.node("b")
	enrol := func(name, instance, secret string) response {
		return r.post(r.enrol, "/enrolments", api.Enrolment{Name: name, Instance: instance, Secret: secret})
	}
	enrol("a", "i-a", a.secret).is(http.StatusOK)
	enrol("a", "i-a", rand.Text()).is(http.StatusConflict, "belongs to another node")
	enrol("a", "i-b", b.secret).is(http.StatusConflict)
	enrol("c", "i-a", rand.Text()).is(http.StatusConflict, "instance")
	enrol("c", "i-c", "short").is(http.StatusUnprocessableEntity, "secret")
	enrol("c", "i-c", r.enrol).is(http.StatusUnprocessableEntity, "as a token does")
	enrol("c", "i-c", r.admin).is(http.StatusUnprocessableEntity, "as a token does")
	enrol("", "i-c", rand.Text()).is(http.StatusUnprocessableEntity, "name")
	r.post(a.secret, "/reports", "{}").is(http.StatusOK)

	r.call(r.admin, http.MethodDelete, prefix+"/nodes/"+a.id, nil).is(http.StatusOK)
	r.post(a.secret, "/reports", "{}").is(http.StatusUnauthorized)
	r.call(a.secret, http.MethodGet, prefix+"/inbox", nil).is(http.StatusUnauthorized)
	enrol("a", "i-a", rand.Text()).is(http.StatusOK)
}

func TestANodeSpeaksOnlyForItself(t *testing.T) {
	r := newRig(t)
	a, b := r.node("a"), r.node("b")
	command := read[api.FleetCommand](r.post(r.admin, "/nodes/"+a.id+"/commands", `{"verb":"pause"}`))
	before := r.get("/nodes/" + a.id).Body.String()
	r.post(b.secret, "/reports?node="+a.id, fmt.Sprintf(`{"node":%q,"name":"a","digest":"2","ending":true,
		"state":{"name":"a","instance":{"id":"i-a"},"mounts":[{"path":"/data"}]}, "samples":[{"path":"/data","size":9,"used":9}],
		"events":[{"id":"e1","kind":"grow","node_id":%[1]q}], "commands":[{"id":%q,"state":"succeeded"}]}`, a.id, command.ID)).is(http.StatusOK)

	if after := r.get("/nodes/" + a.id).Body.String(); after != before {
		t.Errorf("a changed from %s to %s", before, after)
	}
	if got := read[api.NodeDetail](r.get("/nodes/" + b.id)).Node; got.Name != "b" || got.Instance.ID != "i-b" {
		t.Errorf("b became %+v", got)
	}
	if got := read[api.FleetCommand](r.get("/commands/" + command.ID)); got.State != api.Queued {
		t.Errorf("b moved a's command to %s", got.State)
	}
	if got := read[api.Inbox](r.call(b.secret, http.MethodGet, prefix+"/inbox?node="+a.id, nil)); len(got.Commands) > 0 {
		t.Errorf("b got %v", got)
	}
	r.post(a.secret, "/reports", `{"digest":"1","events":[{"id":"e1","kind":"pause"}]}`).is(http.StatusOK)
	if got := read[api.EventPage](r.get("/events?node=" + a.id)).Events; len(got) != 1 || got[0].Kind != api.EventPause {
		t.Errorf("b's use of an event's ID left a with %+v", got)
	}
}

func TestWrongClocksDoNoHarm(t *testing.T) {
	r := newRig(t)
	for i, clock := range []time.Time{
		time.Unix(7200, 0), time.Now().Add(-5 * time.Hour), time.Now().AddDate(40, 0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	} {
		n, began := r.node(fmt.Sprint("n", i)), time.Now()
		report := api.Report{
			Sent: clock, Digest: "2", Events: []api.Event{{ID: "e", Kind: api.EventGrow, Time: clock.Add(-time.Hour)}},
			State: &api.NodeState{Status: api.Status{Conditions: []api.Condition{{Name: "quota", Since: clock.Add(-time.Hour)}}}},
		}
		r.post(n.secret, "/reports", report).is(http.StatusOK)
		r.post(n.secret, "/reports", report).is(http.StatusOK)
		events, detail := read[api.EventPage](r.get("/events?node="+n.id)).Events, read[api.NodeDetail](r.get("/nodes/"+n.id))
		if len(events) != 1 || detail.Node.Presence != api.Live {
			t.Fatalf("at %v: %d events, and %s", clock, len(events), detail.Node.Presence)
		}
		for _, got := range []time.Time{events[0].Time, detail.Conditions[0].Since} {
			if got = got.Add(time.Hour); got.Before(began.Add(-time.Second)) || got.After(time.Now()) {
				t.Errorf("at %v, an hour ago became %v ago", clock, time.Since(got)+time.Hour)
			}
		}
	}
}

func TestOtherAgentVersionsDoNoHarm(t *testing.T) {
	r := newRig(t)
	secret := rand.Text()
	r.post(r.enrol, "/enrolments", `{"name":"later","secret":"`+secret+`","attestation":{"a":1}}`).is(http.StatusOK)
	if ack := read[api.Ack](r.post(secret, "/reports", `{"digest":"unknown"}`)); !ack.WantState || ack.IntervalSeconds != 10 {
		t.Errorf("got %+v", ack)
	}
	ack := read[api.Ack](r.post(secret, "/reports", `{"digest":"d","protocol":7,"state":{"gpu":[1],"mounts":[{"path":"/data","tier":"hot",
		"volumes":[{"id":"vol-1","type":"gp9","size_gib":10}],"conditions":[{"name":"worn","severity":"fatal"}]}]},
		"samples":[{"path":"/data","size":100,"used":40,"iops":5}],"events":[{"id":"e","kind":"shrink","by":1}],
		"commands":[{"id":"x","state":"parked"}]}`))
	if err := r.Fleet.Refresh(t.Context()); err != nil || ack.WantState {
		t.Fatal(err, ack)
	}
	if got := read[api.NodePage](r.get("/nodes?condition=worn")).Nodes; len(got) != 1 || got[0].Used != 40 || got[0].Severity != api.Warning {
		t.Errorf("got %+v", got)
	}
	r.get("/events?kind=shrink").is(http.StatusOK, `"later"`)
	r.post(secret, "/reports", `{"samples":`).is(http.StatusUnprocessableEntity)
}

func TestACommandWakesItsNodeAndRunsItsCourse(t *testing.T) {
	r := newRig(t)
	n, woken := r.node("a"), make(chan response)
	go func() { woken <- r.call(n.secret, http.MethodGet, prefix+"/inbox?wait=25", nil) }()
	order := api.CommandRequest{Key: "k", Verb: api.Expand, By: " 10 G"}
	command := read[api.FleetCommand](r.post(r.admin, "/nodes/"+n.id+"/commands", order))
	if again := read[api.FleetCommand](r.post(r.admin, "/nodes/"+n.id+"/commands", order)); again.ID != command.ID {
		t.Error("a repeated request made a second command")
	}
	if got := read[api.Inbox](<-woken).Commands; len(got) != 1 || got[0].ID != command.ID ||
		got[0].Command.Path != "/data" || got[0].Command.By != 10*api.GiB {
		t.Fatalf("got %+v", got)
	}
	r.call(n.secret, http.MethodGet, prefix+"/inbox?wait=25", nil).is(http.StatusOK, command.ID) // the first reply may have been lost
	for _, update := range []api.CommandUpdate{
		{ID: command.ID, State: api.Running, Steps: []string{"Buying"}},
		{ID: command.ID, State: api.Succeeded, Steps: []string{"Buying", "Growing"}, Message: "grew"},
	} {
		r.post(n.secret, "/reports", api.Report{Digest: "1", Commands: []api.CommandUpdate{update}}).is(http.StatusOK)
		got := read[api.CommandList](r.get("/commands?node=" + n.id)).Commands[0]
		if got.State != update.State || !slices.Equal(got.Steps, update.Steps) || got.Message != update.Message {
			t.Errorf("got %+v after %+v", got, update)
		}
		r.call(n.secret, http.MethodGet, prefix+"/inbox", nil).is(http.StatusOK, `"commands":[]`)
	}
}

func TestAnUndeliveredCommandExpires(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	command := read[api.FleetCommand](r.post(r.admin, "/nodes/"+n.id+"/commands", `{"verb":"expand","to":"1TiB"}`))
	r.ahead.Store(int64(r.Settings.CommandLifetime + time.Second))
	r.call(n.secret, http.MethodGet, prefix+"/inbox?wait=1", nil).is(http.StatusOK, `"commands":[]`)
	r.get("/commands/"+command.ID).is(http.StatusOK, `"expired"`)
}

func TestMistakenRequestsAreExplained(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	for body, phrase := range map[string]string{
		`{"verb":"destroy","path":"/data"}`:            "expand, pause, resume",
		`{"verb":"expand"}`:                            "either by or to",
		`{"verb":"expand","by":"1G","to":"2G"}`:        "either by or to",
		`{"verb":"expand","by":"10"}`:                  "no unit",
		`{"verb":"expand","by":"0"}`:                   "above zero",
		`{"verb":"expand","by":"1G","path":"/dta"}`:    "mounts of a: /data",
		`{"verb":"expand","by":"1G","dry-run":true}`:   "unexpected property",
		`{"verb":"pause","dry_run":true}`:              "no dry run",
		`{"verb":"expand","by":"9999999999999999TiB"}`: "too large",
	} {
		r.post(r.admin, "/nodes/"+n.id+"/commands", body).is(http.StatusUnprocessableEntity, phrase)
	}
	r.get("/commands").is(http.StatusOK, `"commands":[]`)
	r.post(r.admin, "/tokens", `{"name":"n","role":"node"}`).is(http.StatusUnprocessableEntity)
	r.post(r.admin, "/tokens", `{"name":"n","role":"admin","lifetime":60}`).is(http.StatusUnprocessableEntity, "unexpected property")
	for _, path := range []string{
		"/fleet?from=9&to=5", "/fleet?from=1798761600000", "/nodes?sort=colour",
		"/nodes?per_page=501", "/nodes?page=0", "/events?before=x", "/events?limit=501",
	} {
		r.get(path).is(http.StatusUnprocessableEntity)
	}
	for _, path := range []string{"/nodes/none", "/nodes/none/series", "/nodes/%00", "/commands/none", "/nowhere"} {
		r.get(path).is(http.StatusNotFound)
	}
	r.get("/fleet?from=1&to=99999999999").is(http.StatusOK)
	r.call(r.admin, http.MethodDelete, prefix+"/orphans/any", nil).is(http.StatusConflict, "orphans.regions")
	r.post(n.secret, "/reports", `{"digest":"1","ending":true}`).is(http.StatusOK)
	r.post(r.admin, "/nodes/"+n.id+"/commands", `{"verb":"pause"}`).is(http.StatusConflict, "has ended")
}
