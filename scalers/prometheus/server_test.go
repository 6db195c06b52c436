package prometheus_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/server"
)

func TestEmptyResultIsAnErrorAndIdleLatencyIsNot(t *testing.T) {
	prometheus := sourcetest.Serve(t, "")
	queue := func(series string) {
		prometheus.Handle(func(w http.ResponseWriter, r *http.Request) {
			results := map[string]string{"waiting": series, "p99": `{"value":[1,"NaN"]}`}
			fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, results[r.FormValue("query")])
		})
	}
	s := servertest.Start(t, server.Options{})
	ref := servertest.Ref("worker", "queueSource", "prometheus", "queueTarget", "1", "scaleDownCooldown", "0", "startupTime", "0",
		"prometheusURL", prometheus.Address, "prometheusInterval", "50ms", "queueQuery", "waiting",
		"latencySource", "prometheus", "latencyTarget", "2s", "latencyQuery", "p99")
	queue(`{"value":[1,"8"]}`)
	s.Await(ref, 8, true)
	queue("")
	s.AwaitError(ref, "the result is empty")
	queue(`{"value":[1,"0"]}`)
	s.Await(ref, 0, false)
}

func TestPartialZeroHoldsAndADroppedNaNSleeps(t *testing.T) {
	victoria := sourcetest.Serve(t, "")
	queue := func(waiting int, isPartial bool) {
		victoria.Handle(func(w http.ResponseWriter, r *http.Request) {
			results := map[string]string{"waiting": fmt.Sprintf(`{"value":[1,"%d"]}`, waiting)}
			fmt.Fprintf(w, `{"status":"success","isPartial":%t,"data":{"resultType":"vector","result":[%s]}}`,
				isPartial, results[r.FormValue("query")])
		})
	}
	s := servertest.Start(t, server.Options{})
	ref := servertest.Ref("worker", "queueSource", "prometheus", "queueTarget", "1", "scaleDownCooldown", "0", "startupTime", "0",
		"prometheusURL", victoria.Address, "prometheusInterval", "50ms", "queueQuery", "waiting",
		"latencySource", "prometheus", "latencyTarget", "2s", "latencyQuery", "p99")
	queue(8, false)
	s.Await(ref, 8, true)
	queue(0, true)
	s.AwaitError(ref, "may be incomplete")
	queue(0, false)
	s.Await(ref, 0, false)
}
