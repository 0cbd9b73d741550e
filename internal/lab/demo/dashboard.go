package demo

import (
	"context"
	"io"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/central"
	"highwater/internal/lab/simfleet"
)

const (
	guestName      = "real-guest"
	simulatedNodes = 24
)

// serve starts the central service, with the guest and some simulated nodes reporting to it.
func (d *demo) serve(ctx context.Context, bin string) (stop func(), err error) {
	if d.scaling, d.server, err = serveWarehouse(ctx, bin, d.screen); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	fleet, err := simfleet.Start(ctx,
		simfleet.Options{URL: d.server.URL, EnrolToken: d.server.Tokens[api.RoleEnrol], Nodes: simulatedNodes, History: 24 * time.Hour})
	stop = func() {
		cancel()
		fleet.Wait()
		d.scaling.close()
		d.server.Close()
	}
	if err == nil {
		err = d.server.Join(ctx, d.node, guestName)
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (d *demo) tellDashboard() {
	tellLogin(d.screen, d.server, "")
	d.screen.say("The node %s is this guest. The others are made up, and labelled as simulated.", guestName)
}

func tellLogin(s *screen, server *central.Server, page string) {
	s.say("\nDashboard:  %s%s", server.URL, page)
	s.say("Log in:     %s", server.Tokens[api.RoleAdmin])
}

// serveWarehouse starts the central service, with a simulated warehouse in its settings.
func serveWarehouse(ctx context.Context, bin string, out *screen) (*scaling, *central.Server, error) {
	s := newScaling(out, time.Second)
	server, err := central.StartWith(ctx, bin, s.settings(), s.cloud.Env())
	if err == nil {
		if err = s.connect(server.URL, server.Tokens); err != nil {
			server.Close()
		}
	}
	if err != nil {
		s.close()
		return nil, nil, err
	}
	return s, server, nil
}

// RunWarehouse plays only the warehouse's part of the demo, which needs no guest. The width is as for Run.
func RunWarehouse(ctx context.Context, bin string, out io.Writer, width int) error {
	screen := &screen{out: out, width: width}
	s, server, err := serveWarehouse(ctx, bin, screen)
	if err != nil {
		return err
	}
	defer server.Close()
	defer s.close()
	tellLogin(screen, server, "/warehouses/"+warehouseName)
	s.begin()
	if err := s.conclude(ctx); err != nil || width == 0 {
		return err
	}
	tellLogin(screen, server, "/warehouses/"+warehouseName)
	screen.say("More waves of queries follow. Try pinning it there. Ctrl-C ends everything.")
	<-ctx.Done()
	return nil
}
