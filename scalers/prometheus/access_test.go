package prometheus

import (
	"io"
	"net/http"
	"testing"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

func TestEachTenantIsQueriedOnceForAllNamespaces(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(func(w http.ResponseWriter, r *http.Request) {
		headers := r.Header.Get("X-Scope-OrgID") + "," + r.Header.Get("THANOS-TENANT")
		waiting, known := map[string]string{"a,": "1", "b,": "2", ",a": "3"}[headers]
		if !known {
			http.Error(w, "no org id", http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, vector(waiting))
	})
	p := patient(sourcetest.Env(t))
	for _, namespace := range []string{"first", "second"} {
		for waiting, keys := range map[float64][]string{
			1: {"prometheusTenant", "a"},
			2: {"prometheusTenant", "b"},
			3: {"prometheusTenant", "a", "prometheusTenantHeader", "THANOS-TENANT"},
		} {
			if queue := openIn(t, namespace, p, server.Address, keys...).After(0).Queue; queue.Waiting != waiting {
				t.Errorf("%v in %s: %+v", keys, namespace, queue)
			}
		}
	}
	if got := server.Requests.Load(); got != 3 {
		t.Errorf("%d requests for three tenants", got)
	}
	sourcetest.Expect(t, open(t, p, server.Address).After(0).Queue.Status, signal.Failed("prometheusTenant"))
}

func TestTenantIsPartOfTheWork(t *testing.T) {
	work := func(tenant string) string {
		config, err := schema.Parse(map[string]string{
			"queueSource": "prometheus", "queueTarget": "5", "prometheusURL": "mimir", "queueQuery": "up",
			"prometheusTenant": tenant,
		})
		if err != nil {
			t.Fatal(err)
		}
		return config.Work()
	}
	if work("a") == work("b") || work("a") == work("") {
		t.Errorf("two tenants have the same work: %s", work("a"))
	}
}

func TestURLKeepsItsPrefixAndParameters(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RequestURI() != "/select/0/api/v1/query?extra_label=a" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, vector("8"))
	})
	p := patient(sourcetest.Env(t))
	sourcetest.Expect(t, open(t, p, server.Address+"/select/0/?extra_label=a").After(0).Queue.Status, signal.OK())
	sourcetest.Expect(t, open(t, p, server.Address).After(0).Queue.Status, signal.Failed("check prometheusURL's path"))
}

func TestProxyThatTakesOnlyGET(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		if r.FormValue("namespace") != "team" {
			http.NotFound(w, r)
			return
		}
		sourcetest.Bearer("token", byQuery(map[string]string{"waiting": vector("8")}))(w, r)
	})
	d := open(t, patient(sourcetest.Env(t)), server.Address+"?namespace=team", "prometheusTokenFromEnv", "token")
	sourcetest.Expect(t, d.After(0).Queue.Status, signal.OK())
}
