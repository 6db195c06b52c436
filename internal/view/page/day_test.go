//go:build unix

package page_test

import (
	"flag"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/page"
)

var saveDay = flag.String("save-day", "", "write the pages of a simulated day to this folder")

// playDay feeds ml/render a working day's load, a burst at night that comes late, and an outage.
func playDay(r *workloadtest.Registry) {
	ref := workloadtest.Ref("ml/render", "render", "queueTarget", "4", "latencyTarget", "2m")
	var pods []signal.Pod
	for minute := range 24 * 60 {
		demand := math.Round(max(24*math.Sin(float64(minute-420)/240), 0))
		if minute >= 150 && minute < 158 {
			demand = 60
		}
		running := min(demand, float64(4*len(pods)))
		sample := workloadtest.Healthy(demand-running, running)
		wait := time.Duration(demand-running) * 5 * time.Second
		sample.Queue.SeesCompleted, sample.Jobs.Timed = true, true
		if running > 0 {
			sample.Jobs.Finished = []signal.Job{{Wait: wait, Run: 30 * time.Second, Count: running}}
		}
		if minute >= 900 && minute < 925 {
			sample = source.Failure("Prometheus at 127.0.0.1:9090: connection refused")
		}
		r.Set("render", sample)
		wanted := r.Call(ref).Latest().Decision.Replicas
		time.Sleep(time.Minute)
		// A sample is due at this very moment, and must not race with the changes below.
		synctest.Wait()

		pods = slices.Clone(pods[:min(len(pods), wanted)])
		for added := 0; len(pods) < wanted && added < 3; added++ {
			pods = append(pods, signal.Pod{Name: fmt.Sprint("render-", minute, "-", added), Phase: signal.PodReady, GPUs: 1})
		}
		r.SetFleet("ml/render", signal.Fleet{Status: signal.OK(), Wanted: len(pods), Ready: len(pods), Pods: pods, Max: 20})
	}
}

func TestADayInChromium(t *testing.T) {
	pages := map[string]string{"list": "/?day=on", "day": "/?namespace=ml&name=render&day=on", "now": "/?namespace=ml&name=render"}
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, 30*time.Second)
		playDay(r)
		for name, target := range pages {
			_, pages[name] = fetch(t, r, target)
		}
	})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, pages[strings.TrimPrefix(r.URL.Path, "/")])
	}))
	defer site.Close()
	for name, body := range pages {
		if *saveDay != "" {
			must(0, os.WriteFile(*saveDay+"/"+name+".html", []byte(body), 0o600))
		}
	}

	b := startBrowser(t)
	b.call("Emulation.setDeviceMetricsOverride", object{"width": 1400, "height": 800, "deviceScaleFactor": 1, "mobile": false})
	b.follow(fmt.Sprintf("location = %q", site.URL+"/day"))
	b.expect(`[...document.querySelectorAll('svg')].map(s => s.clientWidth > 1250)`, "true,true,true")
	b.expect(`document.querySelector('a.span').search`, "?name=render&namespace=ml")
	b.expect(`document.querySelector('svg').textContent.includes('-18 h')`, "true")
	b.expect(`document.querySelector('svg').querySelectorAll('rect').length == document.querySelectorAll('.episodes tr').length`, "true")
	b.expect(`document.querySelectorAll('.episodes .problem').length`, "2")
	b.expect(`/^Sat .*0 to 15 to 0.*60 waiting.* [1-9]\d* late.*for pods to start/s.test(document.querySelector('.episodes tr:last-child').innerText)`, "true")
	b.expect(`/GPU-hours.*Within target/s.test(document.querySelector('.scorecard').innerText)`, "true")

	b.follow(fmt.Sprintf("location = %q", site.URL+"/now"))
	b.expect(`document.querySelector('svg').textContent.includes(' h')`, "false")
	b.call("Emulation.setDeviceMetricsOverride", object{"width": 375, "height": 800, "deviceScaleFactor": 1, "mobile": false})
	b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
}

// BenchmarkList renders the first page of 5,000 workloads.
func BenchmarkList(b *testing.B) {
	r := workloadtest.New(b, time.Minute)
	r.Set("load", workloadtest.Healthy(30, 10))
	for i := range 5000 {
		r.Call(workloadtest.Ref(fmt.Sprintf("ml/worker-%04d", i), "load", workloadtest.AllSignals()...))
	}
	handler, request := page.New(r), httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/?day=on", nil)
	for b.Loop() {
		handler.ServeHTTP(httptest.NewRecorder(), request)
	}
}
