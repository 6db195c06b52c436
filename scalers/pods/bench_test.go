//go:build unix

package pods

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
)

// fullScrape is a synthetic page of about 50 kB, with the families and bucket counts of a vLLM that
// has one engine.
func fullScrape() string {
	const labels = `engine="0",model_name="example/model-8b"`
	var text strings.Builder
	family := func(name, kind string) {
		fmt.Fprintf(&text, "# HELP vllm:%[1]s Synthetic values of %[1]s.\n# TYPE vllm:%[1]s %[2]s\n", name, kind)
	}
	single := func(name, kind, value string) {
		family(name, kind)
		fmt.Fprintf(&text, "vllm:%s{%s} %s\n", name, labels, value)
	}
	for name := range strings.FieldsSeq("num_requests_waiting num_requests_running engine_sleep_state cache_config_info") {
		single(name, "gauge", "1.0")
	}
	single("kv_cache_usage_perc", "gauge", "0.42")
	for name := range strings.FieldsSeq("prompt_tokens generation_tokens request_success num_preemptions prefix_cache_queries prefix_cache_hits") {
		single(name+"_total", "counter", "8.128902e+06")
		single(name+"_created", "gauge", "1.789901963353271e+09")
	}
	for name := range strings.FieldsSeq(`e2e_request_latency_seconds time_to_first_token_seconds inter_token_latency_seconds
		request_time_per_output_token_seconds request_queue_time_seconds request_inference_time_seconds request_prefill_time_seconds
		request_decode_time_seconds request_prompt_tokens request_generation_tokens request_max_num_generation_tokens
		request_params_n request_params_max_tokens iteration_tokens_total request_prefill_kv_computed_tokens
		kv_block_lifetime_seconds kv_block_idle_before_evict_seconds kv_block_reuse_gap_seconds`) {
		family(name, "histogram")
		for i, bound := range strings.Fields("0.3 0.5 0.8 1.0 1.5 2.0 2.5 5.0 10.0 15.0 20.0 30.0 40.0 50.0 60.0 120.0 240.0 480.0 960.0 1920.0 7680.0 +Inf") {
			fmt.Fprintf(&text, "vllm:%s_bucket{%s,le=%q} %d.0\n", name, labels, bound, (i+1)*len(name)*37)
		}
		fmt.Fprintf(&text, "vllm:%[1]s_count{%[2]s} %[3]d.0\nvllm:%[1]s_sum{%[2]s} 10.448294162750244\n", name, labels, 22*len(name)*37)
		single(name+"_created", "gauge", "1.789901963353783e+09")
	}
	return text.String()
}

// BenchmarkVLLMScrape takes a page to a reading of all three signals, beside expfmt only parsing it.
func BenchmarkVLLMScrape(b *testing.B) {
	text := fullScrape()
	b.Run("inferscale", func(b *testing.B) {
		scraper := newScraper(parse(b, allSignals()))
		body := []byte(text)
		past := history{longestGap: time.Minute}
		b.SetBytes(int64(len(text)))
		b.ReportAllocs()
		for b.Loop() {
			page, err := scraper.reader.Parser().Parse(body)
			past.advance(new(scraper.reader.Read(page)), time.Now())
			if err != nil || past.latest.waiting != 1 || past.latest.memory != 0.42 || len(past.page.Histograms) != 1 {
				b.Fatalf("got %+v, %v", past.latest, err)
			}
		}
		b.ReportMetric(float64(len(text)), "page-bytes")
	})
	b.Run("expfmt", func(b *testing.B) {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		b.SetBytes(int64(len(text)))
		b.ReportAllocs()
		for b.Loop() {
			if _, err := parser.TextToMetricFamilies(strings.NewReader(text)); err != nil {
				b.Fatal(err)
			}
		}
	})
}

const (
	benchPods    = 1000
	benchWarmUp  = 3 * time.Second
	benchPeriod  = 10 * time.Second
	hangVariable = "INFERSCALE_BENCH_HANG_EVERY"
)

// TestBenchmarkServers is the second process of BenchmarkThousandPods. It prints a loopback port for
// each pod, and serves until its input closes.
func TestBenchmarkServers(t *testing.T) {
	hangEvery, err := strconv.Atoi(os.Getenv(hangVariable))
	if err != nil {
		t.Skip("only BenchmarkThousandPods runs this")
	}
	packed := compress(fullScrape())
	for i := range benchPods {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hangEvery > 0 && i%hangEvery == 0 {
				<-r.Context().Done()
				return
			}
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("Content-Length", strconv.Itoa(len(packed)))
			_, _ = w.Write(packed)
		})}
		defer server.Close()
		go server.Serve(listener) //nolint:errcheck // It ends with Close.
		fmt.Println(listener.Addr())
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startServers(b *testing.B, hangEvery int) (addresses []string) {
	b.Helper()
	command := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^TestBenchmarkServers$")
	command.Env = append(os.Environ(), fmt.Sprint(hangVariable, "=", hangEvery))
	_, inErr := command.StdinPipe()
	output, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = command.Wait() })
	for lines := bufio.NewScanner(output); len(addresses) < benchPods && lines.Scan(); {
		addresses = append(addresses, lines.Text())
	}
	if len(addresses) < benchPods {
		b.Fatalf("the servers did not start: %q", addresses[max(len(addresses)-5, 0):])
	}
	return addresses
}

// meteredConn counts a scrape from its request to the first byte of the reply.
type meteredConn struct {
	net.Conn
	meter *meter
	leave atomic.Pointer[func()]
}

func (c *meteredConn) Write(data []byte) (int, error) {
	c.leave.Store(new(c.meter.enter()))
	return c.Conn.Write(data)
}

func (c *meteredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if leave := c.leave.Swap(nil); leave != nil {
		(*leave)()
	}
	return n, err
}

func processorTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkThousandPods scrapes 1,000 simulated pods, each serving a gzipped 50 kB page on its own
// loopback port, for ten seconds at the default interval. Run it with -benchtime 1x. A reading's age
// is that of its oldest pod that answers.
func BenchmarkThousandPods(b *testing.B) {
	b.Run("one-workload", func(b *testing.B) { benchmarkPods(b, benchPods, 0) })
	b.Run("hundred-workloads", func(b *testing.B) { benchmarkPods(b, 10, 0) })
	b.Run("hundred-workloads-tenth-hanging", func(b *testing.B) { benchmarkPods(b, 10, 10) })
}

func benchmarkPods(b *testing.B, podsEach, hangEvery int) {
	var load meter
	guard := testkit.Network{Allow: []string{"127.0.0.1"}, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &meteredConn{Conn: conn, meter: &load}, err
	}}.Guard(b)
	provider := Kind().New(source.Env{Network: guard, Interval: time.Second})
	var readers []source.Reader
	for addresses := range slices.Chunk(startServers(b, hangEvery), podsEach) {
		readers = append(readers, provider.Open("default", parse(b, allSignals(), metadata{"podAddresses": strings.Join(addresses, ",")})))
		b.Cleanup(readers[len(readers)-1].Close)
	}
	sampleFor(b, readers, benchWarmUp)
	load.drain()

	var readings []signal.Queue
	usedBefore, began := processorTime(b), time.Now()
	for b.Loop() {
		readings = append(readings, sampleFor(b, readers, benchPeriod)...)
	}
	seconds := time.Since(began).Seconds()
	b.ReportMetric((processorTime(b)-usedBefore).Seconds()/seconds, "cores")

	peak, tenths := load.drain()
	scrapes, heard := 0, 0.0
	for _, count := range tenths {
		scrapes += count
	}
	for _, reading := range readings {
		heard += reading.Waiting
	}
	slices.SortFunc(readings, func(a, b signal.Queue) int { return cmp.Compare(a.Age, b.Age) })
	b.ReportMetric(float64(scrapes)/seconds, "scrapes/s")
	b.ReportMetric(heard*float64(len(readers))/float64(len(readings)), "pods-heard")
	b.ReportMetric(readings[len(readings)*99/100].Age.Seconds(), "p99-age-s")
	b.ReportMetric(float64(peak), "peak-in-flight")
	b.ReportMetric(100*float64(slices.Max(tenths[:]))/float64(scrapes), "busiest-tenth-%")
}

// BenchmarkHangingNamespace reads ten healthy pods beside another namespace's 16,000 addresses that accept
// a request and never answer. Run it alone, since it reports the process's peak memory. With
// -benchtime 24x it lasts until every address has timed out.
func BenchmarkHangingNamespace(b *testing.B) {
	const triggers, addressesEach, healthy = 8, 2000, 10
	servers := startServers(b, benchPods)
	guard := testkit.Network{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			address = servers[0]
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}.Guard(b)
	provider := Kind().New(source.Env{Network: guard, Interval: time.Second})
	open := func(namespace string, addresses []string, keys metadata) source.Reader {
		reader := provider.Open(namespace, parse(b, keys, metadata{"podAddresses": strings.Join(addresses, ",")}))
		b.Cleanup(reader.Close)
		return reader
	}
	// The page never changes, so the vllm preset would take it for frozen after two minutes.
	neverFrozen := metadata{"podServer": "custom", "podWaitingMetric": "vllm:num_requests_waiting"}
	readers := []source.Reader{open("healthy", servers[1:1+healthy], neverFrozen)}
	var hanging []string
	for n := range triggers * addressesEach {
		hanging = append(hanging, ip(n+2).String())
	}
	for addresses := range slices.Chunk(hanging, addressesEach) {
		readers = append(readers, open("hanging", addresses, allSignals()))
	}
	sampleFor(b, readers, benchWarmUp)

	var readings []signal.Queue
	usedBefore, began := processorTime(b), time.Now()
	for b.Loop() {
		all := sampleFor(b, readers, benchPeriod)
		// The first reading follows a pause, while the other readers ended their previous period.
		readings = append(readings, all[1:len(all)/len(readers)]...)
	}
	b.ReportMetric((processorTime(b)-usedBefore).Seconds()/time.Since(began).Seconds(), "cores")

	var known, oldest float64
	for _, reading := range readings {
		if reading.State == signal.Known && reading.Waiting == healthy {
			known++
		}
		oldest = max(oldest, reading.Age.Seconds())
	}
	b.ReportMetric(100*known/float64(len(readings)), "healthy-known-%")
	b.ReportMetric(oldest, "healthy-max-age-s")
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/(1<<20), "peak-MiB")
}

// sampleFor reads each trigger once a second on its own goroutine, as the server does.
func sampleFor(b *testing.B, readers []source.Reader, period time.Duration) []signal.Queue {
	readings := make([][]signal.Queue, len(readers))
	var loops sync.WaitGroup
	for i, reader := range readers {
		loops.Go(func() {
			tick := time.Tick(time.Second)
			for range period / time.Second {
				ctx, cancel := context.WithTimeout(b.Context(), source.ReadTimeout)
				request := source.Request{Now: time.Now(), Fleet: signal.Fleet{Status: signal.Nothing("no Kubernetes access")}}
				readings[i] = append(readings[i], reader.Read(ctx, request).Queue)
				cancel()
				<-tick
			}
		})
	}
	loops.Wait()
	return slices.Concat(readings...)
}
