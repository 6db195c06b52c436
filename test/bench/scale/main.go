// Command scale measures inferscale under thousands of Redis triggers. It needs Linux and redis-server.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"text/tabwriter"
	"time"
)

func main() {
	binary := flag.String("binary", "bin/inferscale", "the inferscale to measure")
	duration := flag.Duration("duration", 40*time.Second, "how long each load is measured")
	constant := flag.String("constant", "", "serve constant answers on this address; the benchmark starts this itself")
	flag.Parse()
	if *constant != "" {
		log.Fatal(serveConstant(*constant))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *binary, *duration)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, binary string, duration time.Duration) error {
	loads := []load{{triggers: 500}, {triggers: 5000}, {triggers: 5000, hanging: true}}
	results := make([]result, len(loads))
	for i, l := range loads {
		fmt.Fprintf(os.Stderr, "measuring %s for %s\n", l, duration)
		var err error
		if results[i], err = measure(ctx, binary, l, duration); err != nil {
			return fmt.Errorf("%s: %w", l, err)
		}
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "On %d cores:\nload\tcores\tpeak MiB\tRedis connections\tage p99\tGetMetrics p99\tconstant p99\n", runtime.NumCPU())
	for i, r := range results {
		fmt.Fprintf(out, "%s\t%.3f\t%.0f\t%d\t%.2fs\t%s\t%s\n", loads[i], r.cores, r.peakMiB, r.connections,
			r.age.Seconds(), r.call.Round(time.Microsecond), r.constantCall.Round(time.Microsecond))
	}
	fmt.Fprintln(out, "\ntarget\tmeasured\tlimit\t")
	small, large, hanging := results[0], results[1], results[2]
	var err error
	for _, target := range []struct {
		name         string
		value, limit float64
	}{
		{"cores at 5000", large.cores, 1},
		{"MiB at 5000", large.peakMiB, 300},
		{"snapshot age p99, seconds", large.age.Seconds(), 2},
		{"Redis connections, 5000 over 500", float64(large.connections) / float64(small.connections), 2},
		{"CPU, 5000 over 500", large.cores / small.cores, 10},
		{"memory, 5000 over 500", large.peakMiB / small.peakMiB, 10},
		{"GetMetrics p99 over a constant's", large.call.Seconds() / large.constantCall.Seconds(), 1.5},
		{"others' age p99, hanging over healthy", hanging.age.Seconds() / large.age.Seconds(), 1.05},
	} {
		verdict := "met"
		if !(target.value <= target.limit) {
			verdict, err = "MISSED", errors.New("a target was missed")
		}
		fmt.Fprintf(out, "%s\t%.2f\t%g\t%s\n", target.name, target.value, target.limit, verdict)
	}
	return errors.Join(out.Flush(), err)
}
