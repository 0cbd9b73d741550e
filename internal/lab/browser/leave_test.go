//go:build services

package browser_test

import (
	"net/url"
	"testing"
	"time"

	"highwater/internal/api"
)

// leaveSlowly takes the way out of a page while one of its reads is delayed, and keeps the next page from loading.
// The read goes on when the server has made the change. If it is refused, the console has an error.
func (r *rig) leaveSlowly(clicks ...string) {
	r.t.Helper()
	r.run(`var direct = fetch, delay = Promise.withResolvers(), reading = false, left = false;
		fetch = async (url, request) => {
			if (request.method === "GET") await (reading = delay.promise);
			return direct(url, request);
		};
		navigation.onnavigate = async (event) => {
			event.preventDefault();
			if (event.formData) await direct(event.destination.url, {method: "POST", redirect: "manual"});
			left = true;
		}`)
	r.Wait("reading")
	for _, selector := range clicks {
		r.Click(selector)
	}
	r.Wait("left")
	r.run("delay.resolve()")
	time.Sleep(2 * reloadEvery)
	r.holds(`document.body.dataset.state === "paused" && !/Not found|session has ended|cannot be reached/.test(document.body.innerText)`)
}

func TestAPageThatIsLeftReportsNoFault(t *testing.T) {
	r := start(t)
	node := r.quietNode(50*api.GiB, false)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.Go("/nodes/" + node.ID)
	r.leaveSlowly("[name=remove]", "dialog .danger")
	r.listed(url.Values{}, 0)

	r.Go("/nodes")
	r.leaveSlowly(`form[action="/logout"] button`)
	r.Go("/nodes")
	r.WaitFor("#token")
}

func TestAPageStaysLiveIfItsNodeCannotBeRemoved(t *testing.T) {
	r := start(t)
	node := r.quietNode(50*api.GiB, false)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.Go("/nodes/" + node.ID)
	r.run(`var direct = fetch; fetch = (url, request) => request.method === "DELETE" ? Promise.reject(new TypeError()) : direct(url, request)`)
	r.Click("[name=remove]")
	r.Click("dialog .danger")
	r.WaitText("The server did not answer")
	r.waitUpdates("nodes/" + node.ID)
	r.WaitFor("body[data-state=live]")
}
