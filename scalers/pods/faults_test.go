package pods

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

const planted = "planted-s3cret"

func compress(text string) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, text)
	writer.Close()
	return packed.Bytes()
}

func trickle(conn net.Conn, _ *http.Request) bool {
	_, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	for ; err == nil; time.Sleep(100 * time.Millisecond) {
		_, err = io.WriteString(conn, "\n")
	}
	return false
}

func TestFaultsAreUnknownAndPass(t *testing.T) {
	idle := vllm{}.String()
	bomb := string(compress(idle + "# " + strings.Repeat("a", connect.MaxReplyBytes) + "\n"))
	for name, test := range map[string]struct {
		answer behaviour
		cause  string
	}{
		"down":           {nil, "connection refused"},
		"hanging":        {hang, "no complete reply in time"},
		"trickling":      {trickle, "no complete reply in time"},
		"cut short":      {raw("HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n"+idle, false), "cut short"},
		"cut in a line":  {raw("HTTP/1.1 200 OK\r\n\r\n"+idle+"vllm:num_requests_waiting 1", false), "middle of a line"},
		"HTML":           {page("<html>" + planted + "</html>"), "HTML"},
		"JSON":           {page(`{"error":"` + planted + "\"}\n"), "not Prometheus text"},
		"garbled series": {page(`vllm:num_requests_waiting{a=` + planted + "} 1\n"), "not Prometheus text"},
		"not HTTP":       {raw(planted+"\r\n\r\n", false), "not valid HTTP"},
		"empty":          {page(""), "holds no metrics"},
		"gzip bomb":      {reply(200, "Content-Encoding: gzip\r\n", bomb), "over the limit"},
		"redirect":       {reply(302, "Location: http://127.0.0.2:8000/"+planted+"\r\n", ""), "redirects are not followed"},
		"denied":         {reply(401, "", planted), "podTokenFromEnv"},
		"failing":        {raw("HTTP/1.1 500 "+planted+"\r\n\r\n"+idle, false), "HTTP status 500"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				keys := metadata{"podTokenFromEnv": planted, "protectBusyPods": "true"}
				r.ready(vllm{waiting: 9}.page())
				w := r.open(allSignals(), keys)
				wantQueue(t, w.read(), "known", 9, 0)

				r.serve(1, test.answer)
				later, first := w.after(scrapeTimeout+2*time.Second), r.open(allSignals(), keys).read()
				for _, sample := range []source.Sample{later, first} {
					for _, status := range []signal.Status{sample.Queue.Status, sample.Latency.Status, sample.Memory.Status, sample.Load.Status} {
						wantStatus(t, status, "unknown", test.cause)
					}
					if shown := fmt.Sprintf("%+v", sample); strings.Contains(shown, planted) {
						t.Errorf("the secret is in %s", shown)
					}
				}

				r.serve(1, vllm{waiting: 8}.page())
				wantQueue(t, w.after(scrapeTimeout+2*time.Second), "known", 8, 0)
				if slices.ContainsFunc(r.dialled, func(address string) bool { return address != "127.0.0.1:8000" }) {
					t.Errorf("dialled %v", r.dialled)
				}
			})
		})
	}
}

func TestPanicInAScrapeIsAFault(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{}.page())
		w := r.open()
		w.reader.(*reader).scraper.reader = nil
		wantStatus(t, w.read().Queue.Status, "unknown", "a bug in the pods source")
	})
}

func TestTriggersShareNeitherTokensNorResults(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+planted {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, vllm{waiting: 20})
	}))
	defer server.Close()
	env := source.Env{Network: testkit.Loopback(t), Interval: time.Minute}
	patient := &provider{env: env, poller: poll.NewPoller(env, sourcetest.Patient(name))}
	address := server.Listener.Addr().String()
	read := func(token string) source.Sample {
		reader := patient.Open("default", parse(t, metadata{"podAddresses": address, "podTokenFromEnv": token}))
		t.Cleanup(reader.Close)
		return reader.Read(t.Context(), source.Request{Now: time.Now()})
	}
	wantQueue(t, read(planted), "known", 20, 0)
	wantStatus(t, read("").Queue.Status, "unknown", "401")
}

// meter records when scrapes begin, and how many are served at once.
type meter struct {
	mu           sync.Mutex
	active, peak int
	began        []time.Time
}

func (m *meter) enter() (leave func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.active++
	m.peak, m.began = max(m.peak, m.active), append(m.began, time.Now())
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.active--
	}
}

// drain returns the peak concurrency, and the scrapes that began in each tenth of a second's cycle.
func (m *meter) drain() (peak int, tenths [10]int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, began := range m.began {
		tenths[began.Nanosecond()/1e8]++
	}
	peak, m.peak, m.began = m.peak, 0, nil
	return peak, tenths
}

func TestScrapesAreBoundedAndSpread(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		var load meter
		answer := vllm{waiting: 1}.page()
		r.ready(slices.Repeat([]behaviour{func(conn net.Conn, request *http.Request) bool {
			leave := load.enter()
			time.Sleep(10 * time.Millisecond)
			leave()
			return answer(conn, request)
		}}, 1000)...)
		w := r.open()
		wantQueue(t, w.read(), "known", 1000, 0)
		if peak, _ := load.drain(); peak > scrapesAtOncePerNamespace {
			t.Errorf("the first read made %d scrapes at once", peak)
		}
		w.next()
		load.drain()
		w.next()
		if peak, tenths := load.drain(); peak > 20 || slices.Min(tenths[:]) < 90 || slices.Max(tenths[:]) > 110 {
			t.Errorf("%d scrapes at once, and %v in each tenth of the interval", peak, tenths)
		}
		if len(r.dialled) != 1000 {
			t.Errorf("%d connections for 1000 pods", len(r.dialled))
		}
	})
}

func TestHangingPodsDelayNoOtherNamespace(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		const hanging, healthy = 2 * scrapesAtOncePerNamespace, 20
		r.ready(slices.Repeat([]behaviour{vllm{waiting: 1}.page()}, healthy+hanging)...)
		var addresses []string
		for n := range healthy {
			addresses = append(addresses, ip(n+1).String())
		}
		troubled, other := r.open(), r.openIn("other", metadata{"podAddresses": strings.Join(addresses, ",")})
		troubled.read()
		other.read()
		for n := range hanging {
			r.serve(healthy+n+1, hang)
		}
		for range 2*scrapeTimeout/time.Second + 4 {
			sample := other.next()
			wantQueue(t, sample, "known", healthy, 0)
			before := time.Now()
			troubled.read()
			if waited := time.Since(before); waited > 0 || sample.Queue.Age > time.Second {
				t.Fatalf("in simulated time, a read waited %v and healthy pods' data is %v old", waited, sample.Queue.Age)
			}
		}
		wantQueue(t, troubled.read(), "partial", healthy, 0)
	})
}

func TestPodThatHungWhileStartingIsReadOnceReady(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.serve(1, hang)
		r.pods(starting)
		w := r.open()
		for w.after(time.Minute); !w.isResting(); {
			w.next()
		}
		r.ready(vllm{waiting: 3}.page())
		wantQueue(t, w.read(), "empty", 0, 0)
		wantQueue(t, w.next(), "known", 3, 0)
	})
}

// isResting reports whether the first pod's last scrape has just timed out, with no other begun.
func (w *workload) isResting() bool {
	age := w.reader.(*reader).members.All()[0].Latest().Age(time.Now())
	return age > scrapeTimeout && age <= scrapeTimeout+2*time.Second
}

func TestAddressesBeyondTheTurnsNameTheLimit(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(slices.Repeat([]behaviour{hang}, 2*scrapesAtOnce)...)
		wantStatus(t, r.open().read().Queue.Status, "unknown", "no complete reply in time")

		address := metadata{"podAddresses": ip(1).String()}
		r.serve(1, vllm{waiting: 1}.page())
		wantStatus(t, r.open(address).read().Queue.Status, "unknown", "this namespace has reached its limit")
		wantQueue(t, r.openIn("other", address).read(), "known", 1, 0)
	})
}

func delayed(delay time.Duration, answer behaviour) behaviour {
	return func(conn net.Conn, request *http.Request) bool {
		time.Sleep(delay)
		return answer(conn, request)
	}
}

func TestSlowPageIsNoFault(t *testing.T) {
	for delay, keys := range map[time.Duration]metadata{
		4 * time.Second: nil, 8 * time.Second: nil, 25 * time.Second: {"podTimeout": "30s"},
	} {
		simulate(t, func(t *testing.T, r *rig) {
			r.ready(vllm{}.page())
			w := r.open(keys)
			w.read()
			for _, waiting := range []float64{40, 80} {
				r.serve(1, delayed(delay, vllm{waiting: waiting, tokens: waiting}.page()))
				for range 2*delay/time.Second + 2 {
					wantStatus(t, w.next().Queue.Status, "known", "")
				}
				wantQueue(t, w.next(), "known", waiting, 0)
			}
			r.serve(1, vllm{}.page())
			w.after(2 * delay)
			r.serve(1, hang)
			if q := w.after(3 * time.Second).Queue; q.State != signal.Known || !q.Overdue {
				t.Errorf("as it begins to hang: %+v", q)
			}
			wantStatus(t, w.after(time.Minute).Queue.Status, "unknown", "raise podTimeout")
		})
	}
}

func TestTLSPortIsNamed(t *testing.T) {
	for name, test := range map[string]struct {
		answer behaviour
		cause  string
	}{
		"Python hangs up": {raw("", false), "as a TLS port does: set podTLS to true"},
		"Go":              {reply(400, "", "Client sent an HTTP request to an HTTPS server."), "the port serves TLS"},
		"nginx":           {reply(400, "", "The plain HTTP request was sent to HTTPS port"), "pod-1: the port serves TLS"},
		"an alert":        {raw("\x15\x03\x01\x00\x02\x02\x46", false), "if it serves TLS, set podTLS to true"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.ready(test.answer)
				wantStatus(t, r.open().read().Queue.Status, "unknown", test.cause)
			})
		})
	}
}

func TestQueryOfPodPathIsNeverShown(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		keys := metadata{"podPath": "/metrics?api_key=" + planted}
		r.ready(reply(http.StatusNotFound, "", ""))
		_, mistake := schema.Parse(metadata{"queueSource": "pods", "podPath": "/a b?api_key=" + planted})
		shown := fmt.Sprintf("%v %+v %v", parse(t, keys).Public, r.open(keys).read(), mistake)
		if strings.Contains(shown, planted) || !strings.Contains(shown, "/metrics?") {
			t.Error(shown)
		}
	})
}
