package prometheus

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// plantedHash is sourcetest.Planted under bcrypt, at its lowest cost.
const plantedHash = "$2b$04$inferscaleTestSaltOnluFi104dwSQU3y0kofLjh8Ca0dyc0SFRC"

const webConfig = `tls_server_config:
  cert_file: server.pem
  key_file: server.key
  client_ca_file: authority.pem
  client_auth_type: RequireAndVerifyClientCert
basic_auth_users: {scaler: "` + plantedHash + `"}
`

func TestRealPrometheusWithTLSAndBasicAuthentication(t *testing.T) {
	authority, address := testkit.NewAuthority(), testkit.FreeAddress(t)
	server, client := authority.Issue("prometheus.test"), authority.Issue("inferscale")
	startPrometheus(t, address, map[string]string{
		"config.yml": "", "web.yml": webConfig,
		"authority.pem": authority.CertPEM, "server.pem": server.CertPEM, "server.key": server.KeyPEM,
	})
	p := patient(sourcetest.Env(t))
	right := []string{
		"queueQuery", "vector(8)", "prometheusCAFromEnv", authority.CertPEM, "prometheusServerName", "prometheus.test",
		"prometheusClientCertFromEnv", client.CertPEM, "prometheusClientKeyFromEnv", client.KeyPEM,
		"prometheusUsernameFromEnv", "scaler", "prometheusPasswordFromEnv", sourcetest.Planted,
	}
	rightful := open(t, p, "https://"+address, right...)
	rightful.Until(time.Second, func(s source.Sample) bool { return s.Queue.Waiting == 8 })

	noUser := []string{"prometheusUsernameFromEnv", ""}
	noPassword := []string{"prometheusPasswordFromEnv", ""}
	noCertificate := []string{"prometheusClientCertFromEnv", "", "prometheusClientKeyFromEnv", ""}
	noCA, noName := []string{"prometheusCAFromEnv", ""}, []string{"prometheusServerName", ""}
	noTLS := slices.Concat(noCA, noName, noCertificate)
	plainUser, wrongPassword := []string{"prometheusUsername", "scaler"}, []string{"prometheusPasswordFromEnv", "wrong"}
	withPassword := "https://scaler:" + sourcetest.Planted + "@"
	for name, test := range map[string]struct {
		// start is the URL up to its host.
		start   string
		changes []string
		want    signal.Status
	}{
		"a user in the trigger": {"https://", slices.Concat(noUser, plainUser), signal.OK()},
		"both in the URL":       {withPassword, slices.Concat(noUser, noPassword), signal.OK()},
		"a user in the URL":     {"https://scaler@", noUser, signal.OK()},
		"keys override the URL": {"https://other:wrong@", nil, signal.OK()},
		"no password":           {"https://", noPassword, signal.Failed("prometheusPasswordFromEnv")},
		"a wrong password":      {"https://", wrongPassword, signal.Failed("status 401")},
		"no user":               {"https://", slices.Concat(noUser, noPassword), signal.Failed("prometheusUsername")},
		"no client certificate": {"https://", noCertificate, signal.Failed("prometheusClientCert")},
		"no CA":                 {"https://", noCA, signal.Failed("prometheusCA")},
		"no server name":        {"https://", noName, signal.Failed("prometheusServerName")},
		"no TLS":                {"http://", noTLS, signal.Failed("with https://")},
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, p, test.start+address, slices.Concat(right, test.changes)...)
			sourcetest.Expect(t, d.After(0).Queue.Status, test.want)
		})
	}
}

// The slow queries read from a remote store that never answers, so each holds one of the server's own
// places for a running query, and no CPU.
func TestRealPrometheusServesOneNamespaceBesideAnothersSlowQueries(t *testing.T) {
	const newQueriesAtOnce, serverQueriesAtOnce = maxQueriesPerNamespace * 3 / 4, 20
	var hanging atomic.Int64
	store, address := sourcetest.Serve(t, ""), testkit.FreeAddress(t)
	store.Handle(func(w http.ResponseWriter, r *http.Request) {
		hanging.Add(1)
		defer hanging.Add(-1)
		sourcetest.Hang(w, r)
	})
	startPrometheus(t, address, map[string]string{"config.yml": fmt.Sprintf(
		"remote_read: [{url: 'http://%s', read_recent: true, required_matchers: {store: slow}}]", store.Address)})
	options := pollOptions()
	options.MaxWait = time.Minute
	p := newProvider(sourcetest.Env(t), options)
	quick := openIn(t, "quick", p, address, "queueQuery", "vector(8)")
	quick.Until(time.Second, func(s source.Sample) bool { return s.Queue.Waiting == 8 })

	for i := range 200 {
		openIn(t, "slow", p, address, "queueQuery", fmt.Sprintf(`waiting_%d{store="slow"}`, i)).Glance()
	}
	testkit.Eventually(t, func() error {
		if got := hanging.Load(); got < min(newQueriesAtOnce, serverQueriesAtOnce) {
			return fmt.Errorf("only %d queries hang", got)
		}
		return nil
	})
	// None of the slow queries has made room if the store has had no further request.
	before := store.Requests.Load()
	for range 10 {
		if queue := quick.After(time.Second).Queue; queue.State != signal.Known || queue.Age != 0 {
			t.Fatalf("beside the slow queries: %+v", queue)
		}
	}
	if after := store.Requests.Load(); after != before {
		t.Errorf("the quick query waited while %d more slow ones began", after-before)
	}
}
