package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestShippedPolicyIsThePrintedOne(t *testing.T) {
	for name, flag := range map[string]string{"server.json": "--executors=false", "executor.json": "--executors"} {
		var out bytes.Buffer
		app := &cli.App{Writer: &out, Commands: []*cli.Command{iamCommand()}}
		if err := app.Run([]string{"highwater-server", "iam", flag, "../../packaging/iam/server.yaml"}); err != nil {
			t.Fatal(err)
		}
		if shipped, err := os.ReadFile("../../packaging/iam/" + name); err != nil || !bytes.Equal(shipped, out.Bytes()) {
			t.Errorf("packaging/iam/%s (%v) should be:\n%s", name, err, &out)
		}
		err := app.Run([]string{"highwater-server", "iam", flag, os.DevNull})
		if err == nil || !strings.Contains(err.Error(), "need no IAM policy") {
			t.Errorf("for the defaults: %v", err)
		}
	}
}
