package agent_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

const (
	customerKey = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	outpost     = "arn:aws:outposts:us-east-1:123456789012:outpost/op-0123456789abcdef0"
)

func withCustomerKey(settings string) setup {
	return setup{settings: settings, cloud: fakeaws.Options{CustomerKey: customerKey}}
}

// expectCheck runs doctor, and wants a check with this result, whose detail or cure has the text.
func (w *world) expectCheck(name string, result api.Outcome, text string) {
	w.t.Helper()
	checks := w.Agent().Doctor(w.t.Context())
	if !slices.ContainsFunc(checks, func(c api.Check) bool {
		return c.Name == name && c.Result == result && strings.Contains(c.Detail+c.Cure, text)
	}) {
		w.t.Errorf("no %s that is %s with %q in %+v", name, result, text, checks)
	}
}

func TestTheShippedPolicyWorksWithACustomersDefaultKey(t *testing.T) {
	simulate(t, withCustomerKey(""), func(w *world) {
		w.enforceShipped("agent.json")
		w.expectCheck("default-key", api.Unproven, customerKey)
		w.init()
		w.expectCheck("default-key", api.Passed, customerKey)
		if v := w.ours(); len(v) != 1 || v[0].KMSKey != customerKey {
			w.t.Errorf("%+v", v)
		}
	})
}

func TestADefaultKeyThatTheRoleMayNotUseIsNamed(t *testing.T) {
	simulate(t, withCustomerKey(""), func(w *world) {
		w.enforcePolicyOf("defaults: {volume: {kms_key: alias/scratch}}")
		w.expectCheck("default-key", api.Unproven, "ec2:GetEbsDefaultKmsKeyId")
		_, err := w.Do(api.Command{Verb: api.Init, Path: data})
		if err == nil || !strings.Contains(err.Error(), "default KMS key") || !strings.Contains(err.Error(), "key policy") {
			w.t.Errorf("got %v", err)
		}
	})
}

func TestDoctorNamesTheCredentialsAndTheDefaultKey(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.expectCheck("credentials", api.Passed, "the instance's role")
		w.expectCheck("default-key", api.Passed, "alias/aws/ebs")
	})
}

func TestADryRunThatEndsInAnotherErrorProvesNothing(t *testing.T) {
	simulate(t, setup{cloud: fakeaws.Options{LookUpFirst: true}}, func(w *world) {
		for _, action := range []string{"AttachVolume", "DetachVolume", "DeleteVolume", "ModifyVolume"} {
			w.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: action})
			w.expectCheck("ec2:"+action, api.Unproven, "could not tell")
		}
		calls := w.calls()
		if time.Sleep(time.Hour); w.calls() != calls || len(w.conditions()) > 0 {
			w.t.Errorf("%d more calls, and %+v", w.calls()-calls, w.conditions())
		}
		w.cloud.ClearFaults()
		w.init()
		w.passesDoctor()
	})
}

func TestNothingIsBoughtOnAnOutpost(t *testing.T) {
	simulate(t, setup{instance: fakeaws.InstanceSpec{Outpost: outpost}}, func(w *world) {
		if _, err := w.Do(api.Command{Verb: api.Init, Path: data}); err == nil || !strings.Contains(err.Error(), "Outpost") {
			w.t.Errorf("got %v", err)
		}
		w.must(w.HandMake("/theirs", 1, fakeaws.VolumeSpec{SizeGiB: 100}, 1))
		w.do(api.Command{Verb: api.Adopt, Path: "/theirs"})
		w.Write("/theirs", 95*gib)
		time.Sleep(time.Hour)
		if !w.shows("outpost") || w.cloud.Calls()["CreateVolume"] > 0 {
			w.t.Errorf("%d orders, and %+v", w.cloud.Calls()["CreateVolume"], w.conditions())
		}
		w.expectCheck("ec2:CreateVolume", api.Failed, outpost)
	})
}

func TestOnlyAChangeThatEC2AcceptedCallsForAReboot(t *testing.T) {
	for name, c := range map[string]struct {
		faults []fakeaws.FaultKind
		reboot bool
	}{
		"accepted":                  {[]fakeaws.FaultKind{fakeaws.ModifyStall}, true},
		"accepted, with no reply":   {[]fakeaws.FaultKind{fakeaws.ModifyStall, fakeaws.LostReply}, true},
		"never answered":            {[]fakeaws.FaultKind{fakeaws.Hang}, false},
		"failed with a 5xx instead": {[]fakeaws.FaultKind{fakeaws.ServerError}, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{}, func(w *world) {
				w.init()
				for _, kind := range c.faults {
					w.inject(fakeaws.Fault{Kind: kind, Action: "ModifyVolume"})
				}
				w.fillTo(92)
				if found := w.awaitCondition("modify-stalled", 4*time.Minute); strings.Contains(found.Cure, "reboot") != c.reboot {
					w.t.Errorf("%+v", found)
				}
			})
		})
	}
}
