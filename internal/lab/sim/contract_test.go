package sim

import (
	"testing"
	"testing/synctest"

	"highwater/ebs"
	"highwater/internal/lab/contract"
	"highwater/internal/lab/fakeaws"
)

func TestContract(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := fakeaws.New(fakeaws.Options{})
		defer cloud.Close()
		n := Launch(cloud, fakeaws.InstanceSpec{}, nil)
		p := &process{Machine: n.Machine, node: n}
		contract.Run(t, p, ebs.New(p.awsConfig(), func(string, ebs.Kind) {}))
	})
}
