//go:build unix

package page_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/page"
)

// hostile is a name, a key's value and a cause that would run or break out if it were not escaped.
const hostile = `"><img src=x onerror=alert(1)><script>document.title='run'</script>&name=#{{.}}`

// lowestContrast is the WCAG contrast ratio of the least readable text on the page.
const lowestContrast = `(() => {
	const light = colour => {
		const [r, g, b] = colour.match(/[\d.]+/g).map(v => v / 255).map(v => v <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4)
		return .2126 * r + .7152 * g + .0722 * b + .05
	}
	return Math.min(...[...document.querySelectorAll('header *, main *')].filter(e => e.textContent.trim()).map(e => {
		const ratio = light(getComputedStyle(e).color) / light(getComputedStyle(e.closest('article, body')).backgroundColor)
		return Math.max(ratio, 1 / ratio)
	}))
})()`

func TestInChromium(t *testing.T) {
	r := workloadtest.New(t, time.Minute)
	r.Set("load", workloadtest.Healthy(30, 10))
	r.Set(hostile, source.Failure("%s", hostile+strings.Repeat("long", 100)))
	charted := r.Call(workloadtest.Ref("a/llm", "load", workloadtest.AllSignals()...))
	testkit.Eventually(t, func() error {
		if len(charted.Points()) == 0 {
			return errors.New("the first sample has not reached the charts")
		}
		return nil
	})
	r.Call(workloadtest.Ref("b/"+hostile, hostile))
	for i := range 25 {
		r.Call(workloadtest.Ref(fmt.Sprintf("c/worker-%02d", i), "load"))
	}
	// The prefix is what kubectl proxy or an ingress would add.
	site := httptest.NewServer(http.StripPrefix("/proxy", page.New(r)))
	defer site.Close()
	b := startBrowser(t)
	b.follow(fmt.Sprintf("location = %q", site.URL+"/proxy/"))

	const names = `[...document.querySelectorAll('h2 a')].map(a => a.innerText)`
	const healthy = `document.querySelector('article:not(.troubled)')`
	b.expect(healthy+`.querySelector('h2').innerText`, "a/llm wants 4 replicas active")
	b.expect(healthy+`.querySelector('.summary').innerText.startsWith('queue: ')`, "true")
	b.expect(`[...`+healthy+`.querySelectorAll('svg')].filter(s => s.clientWidth > 200).map(s => s.ariaLabel)`,
		"Demand,Replicas,p99 latency,GPU memory")
	// The workload with a problem comes first.
	b.expect(names+`.slice(0, 3)`, "b/"+hostile+",a/llm,c/worker-00")

	for scheme, ground := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(15, 18, 22)"} {
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
		b.expect(`getComputedStyle(document.body).backgroundColor`, ground)
		b.expect(lowestContrast+` >= 4.5`, "true")
	}
	for _, width := range []int{375, 1400} {
		b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false})
		b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
	}

	b.follow(`document.querySelector('a[rel=next]').click()`)
	b.expect(names+`.length`, "7")
	b.follow(`document.querySelector('[name=search]').value = 'WORKER-07', document.querySelector('button').click()`)
	b.expect(names, "c/worker-07")
	b.follow(`document.querySelector('header a.problem').click()`)
	b.expect(names, "b/"+hostile)
	b.follow(`document.querySelector('h2 a').click()`)
	b.expect(`document.title`, "b/"+hostile+" · inferscale")
	b.expect(`[...document.querySelectorAll('dt')].find(e => e.innerText == 'queueQuery').nextElementSibling.innerText`, hostile)
	b.expect(`document.querySelectorAll('img, script').length + performance.getEntriesByType('resource').length`, "0")
	if len(b.complaints) > 0 {
		t.Errorf("Chromium complained: %q", b.complaints)
	}

	// If escaping ever failed, the security policy would still stop the script.
	b.eval(`document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'}))`)
	b.expect(`window.ran`, "undefined")
}

func fetch(t *testing.T, r *workloadtest.Registry, target string) (code int, body string) {
	t.Helper()
	reply := httptest.NewRecorder()
	page.New(r).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, target, nil))
	return reply.Code, reply.Body.String()
}

func TestThousandsOfWorkloadsAndOddQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, time.Minute)
		if _, body := fetch(t, r, "/"); !strings.Contains(body, "No workloads. A workload appears once") {
			t.Errorf("the empty page does not say why:\n%s", body)
		}
		r.Set("load", workloadtest.Healthy(30, 10))
		for i := range 3000 {
			r.Call(workloadtest.Ref(fmt.Sprintf("ml/worker-%04d", i), "load"))
			r.Call(workloadtest.Ref("ml/many", "load", "queueTarget", fmt.Sprint(i%100+1)))
		}
		for _, c := range []struct {
			target, want string
			code         int
		}{
			{"/", "Page 1 of 151, 3001 workloads", http.StatusOK},
			{"/?page=9223372036854775807", "ml/worker-2999", http.StatusOK},
			{"/?page=-3", "Page 1 of", http.StatusOK},
			{"/?page=two&%zz", "Page 1 of", http.StatusOK},
			{"/?search=nothing&page=2", "No workload matches.", http.StatusOK},
			{"/?refresh=on", `<meta http-equiv="refresh" content="5">`, http.StatusOK},
			{"/?namespace=ml&name=many", "other triggers.", http.StatusOK},
			{"/?namespace=ml&name=meny", "did you mean &#34;ml/many&#34;?", http.StatusNotFound},
		} {
			if code, body := fetch(t, r, c.target); code != c.code || !strings.Contains(body, c.want) || len(body) > 1<<20 {
				t.Errorf("%s: status %d and %d bytes, want %d and %q", c.target, code, len(body), c.code, c.want)
			}
		}
	})
}
