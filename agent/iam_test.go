package agent_test

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/iam"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

func (w *world) enforce(text []byte) *fakeaws.Policy {
	policy, err := fakeaws.ParsePolicy(text)
	w.must(err)
	w.cloud.EnforceOnInstances(policy)
	w.restart()
	return policy
}

func (w *world) enforceShipped(name string) *fakeaws.Policy {
	text, err := os.ReadFile("../packaging/iam/" + name)
	w.must(err)
	return w.enforce(text)
}

func (w *world) enforcePolicyOf(settings string) *fakeaws.Policy {
	node, err := iam.NodeOf(w.parse(settings))
	w.must(err)
	policy, err := node.Policy()
	w.must(err)
	var text bytes.Buffer
	w.must(policy.Write(&text))
	return w.enforce(text.Bytes())
}

// justEnough checks that nothing was denied, but for the dry runs on a made-up volume, and that nothing is to spare.
func (w *world) justEnough(policy *fakeaws.Policy) {
	w.t.Helper()
	allowed, denied := w.cloud.Accesses()
	for _, a := range denied {
		if !a.DryRun || !strings.HasSuffix(a.Resource, "/vol-00000000000000000") {
			w.t.Errorf("denied: %+v", a)
		}
	}
	if spare := policy.Unneeded(allowed); spare != nil {
		w.t.Errorf("never needed: %q", spare)
	}
}

func (w *world) passesDoctor() {
	w.t.Helper()
	for _, check := range w.Agent().Doctor(context.Background()) {
		if check.Result != api.Passed {
			w.t.Errorf("%+v", check)
		}
	}
}

// live takes /data from init to keep, with a growth by the given settings, one by a new volume, and a discarded purchase.
func (w *world) live(settings string) {
	w.t.Helper()
	w.init()
	w.passesDoctor()
	w.fillTo(92)
	w.await("growth", time.Minute, w.roomy)
	time.Sleep(time.Hour)

	w.Reload(w.parse(settings + "\nmounts: [{path: /data, strategy: attach}]"))
	w.inject(fakeaws.Fault{Kind: fakeaws.StuckAttaching, Count: 1})
	w.fillTo(92)
	w.await("growth by a new volume", time.Hour, w.roomy)
	time.Sleep(time.Hour)
	w.awaitRest(len(w.ours()), time.Minute)
	if len(w.events(api.EventDiscard)) != 1 {
		w.t.Fatalf("discards: %+v", w.events(api.EventDiscard))
	}
	w.passesDoctor() // which now reads the snapshots
	w.do(api.Command{Verb: api.Keep})
	if slices.ContainsFunc(w.ours(), func(v fakeaws.Volume) bool { return v.DeleteOnTermination || v.Tags[ebs.TagLifecycle] != ebs.Keep }) {
		w.t.Fatal("a volume is not kept")
	}
}

func (w *world) destroyAll() {
	w.t.Helper()
	w.do(api.Command{Verb: api.Destroy})
	w.await("the volumes go", 5*time.Minute, func() bool { return len(w.ours()) == 0 })
}

// growMarked grows a disk of an operator's, who has tagged it for that.
func (w *world) growMarked() {
	w.t.Helper()
	_, err := w.MountPlain("/marked", fakeaws.VolumeSpec{SizeGiB: 100, Tags: map[string]string{ebs.TagGrow: "true"}}, sim.OnGPT)
	w.must(err)
	w.do(api.Command{Verb: api.Adopt, Path: "/marked"})
	w.do(api.Command{Verb: api.Expand, Path: "/marked", By: 10 * gib})
}

func TestLifeUnderTheShippedPolicy(t *testing.T) {
	simulate(t, withCustomerKey(""), func(w *world) {
		policy := w.enforceShipped("agent.json")
		w.live("")
		if volumes := w.ours(); len(volumes) < 2 || volumes[0].SizeGiB == 100 {
			w.t.Error("it did not grow both ways")
		}
		w.destroyAll()
		w.growMarked()
		w.justEnough(policy)
	})
}

func TestRecoverUnderTheShippedPolicy(t *testing.T) {
	simulate(t, withCustomerKey(""), func(w *world) {
		policy := w.enforceShipped("agent-recover.json")
		w.live("")
		from := w.succeed(fakeaws.InstanceSpec{}, false)
		time.Sleep(time.Minute)
		w.do(api.Command{Verb: api.Recover, From: from})
		w.fillTo(92)
		w.await("growth", time.Minute, w.roomy)
		time.Sleep(time.Minute)
		w.passesDoctor()
		w.destroyAll()
		w.growMarked()
		w.justEnough(policy)
	})
}

func TestRecoverNeedsItsOwnPolicy(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.enforceShipped("agent.json")
		w.do(api.Command{Verb: api.Init, Keep: true})
		from := w.succeed(fakeaws.InstanceSpec{}, false)
		time.Sleep(time.Minute)
		_, err := w.Do(api.Command{Verb: api.Recover, Path: data, From: from})
		if err == nil || !strings.Contains(err.Error(), "agentctl iam --recover") || len(w.ours()) != 0 {
			w.t.Errorf("got %v", err)
		}
	})
}

func TestEachSettingGetsJustItsRights(t *testing.T) {
	for _, settings := range []string{
		"defaults: {strategy: attach}",
		"defaults: {volume: {instance_tags: true}}",
		"defaults: {volume: {kms_key: alias/scratch}}",
		"defaults: {volume: {kms_key: 1234abcd-12ab-34cd-56ef-1234567890ab}}",
		`defaults: {volume: {kms_key: "arn:aws:kms:us-east-1:210987654321:key/1234abcd-12ab-34cd-56ef-1234567890ab"}}`,
		`defaults: {volume: {kms_key: "arn:aws:kms:us-east-1:210987654321:alias/scratch"}}`,
		"defaults: {volume: {kms_key: alias/aws/ebs}}",
		"defaults: {modify_adopted: true}",
	} {
		t.Run(settings, func(t *testing.T) {
			simulate(t, withCustomerKey(settings), func(w *world) {
				policy := w.enforcePolicyOf(settings)
				w.live(settings)
				w.destroyAll()
				if strings.Contains(settings, "modify_adopted") {
					w.must(w.HandMake("/theirs", 1, fakeaws.VolumeSpec{SizeGiB: 100}, 1))
					w.do(api.Command{Verb: api.Adopt, Path: "/theirs"})
					w.do(api.Command{Verb: api.Expand, Path: "/theirs", By: 10 * gib})
				} else if !strings.Contains(settings, "attach") {
					w.growMarked()
				}
				w.justEnough(policy)
			})
		})
	}
}
