package daemon

import (
	"net"
	"net/http"
	"testing"
)

func TestABadReloadKeepsTheMetricsListener(t *testing.T) {
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { l.Close() })
		return l
	}
	free, taken := listen(), listen()
	free.Close()
	m := &metricsServer{handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	defer m.close()
	if err := m.listen(free.Addr().String()); err != nil {
		t.Fatal(err)
	}
	if m.listen(taken.Addr().String()) == nil {
		t.Fatal("an address that is in use was accepted")
	}
	resp, err := http.Get("http://" + free.Addr().String() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		t.Errorf("got %s", resp.Status)
	}
}
