package replay_test

import (
	"bytes"
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/replay"
)

func plainNode(t *testing.T) replay.Options {
	m, err := new(settings.Settings).For("", nil)
	if err != nil {
		t.Fatal(err)
	}
	return replay.Options{Initial: 100 * api.GiB, Latency: 10 * time.Second, Slots: replay.DefaultSlots, Settings: m}
}

// line makes a trace from pairs of seconds and GiB.
func line(pairs ...float64) (t replay.Trace) {
	for pair := range slices.Chunk(pairs, 2) {
		t = append(t, replay.Point{At: pair[0], Used: int64(pair[1] * api.GiB)})
	}
	return t
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 1e-6) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestScoreBillsFromTheOrderAndUsesFromReady(t *testing.T) {
	o := plainNode(t)
	o.Settings.Volume = ebs.VolumeOptions{IOPS: 4000} // $5 a month for each volume
	r := replay.Score(line(0, 0, 3600, 180, 7200, 0), o, []replay.Change{
		{Kind: replay.KindAttach, Volume: 1, Ordered: 1800, Ready: 2400, GiB: 100},
		{Kind: replay.KindRelease, Volume: 1, Ordered: 5000, Ready: 5400, GiB: -100},
	})
	near(t, "GiB-hours", r.GiBHours, 300)
	near(t, "dollars", r.Dollars, (300*0.08+3*5)/730)
	near(t, "seconds full", r.SecondsFull, (2400-2000)+(5200-5000))
	near(t, "seconds over 90%", r.SecondsOver90, (2400-1800)+(5400-5000))
	near(t, "cost over the floor", r.CostOverFloor, 300/(50+75+200.0))
	if r.Volumes != 2 || r.FinalGiB != 100 {
		t.Errorf("got %+v", r)
	}
}

func TestALevelLineAtALimit(t *testing.T) {
	near(t, "seconds full at 100%", replay.Score(line(0, 100, 60, 100), plainNode(t), nil).SecondsFull, 60)
	near(t, "seconds over at 90%", replay.Score(line(0, 90, 60, 90), plainNode(t), nil).SecondsOver90, 0)
}

func TestFloorFollowsTheHighestUseSoFar(t *testing.T) {
	near(t, "a small disk", replay.Floor(line(0, 1, 3600, 80), 100*api.GiB), 100)
	near(t, "a dip", replay.Floor(line(0, 180, 3600, 90, 7200, 270), 100*api.GiB), 200+100+125)
}

func TestAutoscaleClimbsItsTable(t *testing.T) {
	changes := replay.Autoscale(line(0, 0, 20000, 20000), plainNode(t))
	var sizes []int
	for _, c := range changes {
		sizes = append(sizes, c.GiB)
	}
	if want := []int{150, 150, 150, 300, 300, 300, 1000, 1000, 1000, 1000, 1500, 1500}; !slices.Equal(sizes, want) {
		t.Fatalf("got %v, want %v", sizes, want)
	}
	near(t, "half of 100 GiB", changes[0].Ordered, 50)
	near(t, "80% of 550 GiB", changes[3].Ordered, 440)
}

func TestQuboleGrowsOnFreeSpaceOrOnRate(t *testing.T) {
	near(t, "a slow rise past 75%", replay.Qubole(line(0, 0, 100000, 100), plainNode(t))[0].Ordered, 75030)
	near(t, "a rise that fills it in 630 s", replay.Qubole(line(0, 0, 1000, 100), plainNode(t))[0].Ordered, 390)
	if n := len(replay.Qubole(line(0, 0, 20000, 20000), plainNode(t))); n != replay.DefaultSlots-1 {
		t.Errorf("got %d volumes, want every free slot", n)
	}
}

func TestRunMakesRoomForTheFirstReading(t *testing.T) {
	r := replay.Run(line(0, 400, 3600, 450), plainNode(t))
	if r.InitialGiB != 500 || r.SecondsFull != 0 || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "500 GiB") {
		t.Errorf("got %+v", r)
	}
	near(t, "the fixed disk", r.Comparison.Fixed.GiBHours, 500)
}

func TestPlotIsSmallAndKeepsAPeak(t *testing.T) {
	const name = `</title><script>&"` + "\x01"
	trace := make(replay.Trace, 864000)
	for i := range trace {
		trace[i] = replay.Point{At: float64(i), Used: int64(10+i%7) * api.GiB}
	}
	trace[500000].Used = 60 * api.GiB
	svg := replay.Plot(name, trace, replay.Report{
		Seconds: trace.Seconds(), PeakBytes: trace.Peak(), InitialGiB: 100,
		Changes: []replay.Change{{Kind: replay.KindModify, Ordered: 5, Ready: 15, GiB: 10}},
	})
	var picture struct {
		Title string `xml:"title"`
	}
	if err := xml.Unmarshal(svg, &picture); err != nil || picture.Title != "Highwater on </title><script>&\"\ufffd" {
		t.Errorf("got the title %q, %v", picture.Title, err)
	}
	// The axis ends at 120 GiB, so 60 GiB is halfway up the chart.
	if len(svg) > 120<<10 || !bytes.Contains(svg, []byte("571.9,270.0")) || !bytes.Contains(svg, []byte("grown in place (1)")) {
		t.Errorf("%d bytes, or the peak or the growth is missing", len(svg))
	}
}
