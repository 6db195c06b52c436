package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/check"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	recordInterval = time.Second
	traceHeader    = "arrival,duration_seconds,wait_seconds"
	traceTime      = "2006-01-02T15:04:05.000Z"
)

// recorder is one run of record.
type recorder struct {
	client *client
	// request has the time up to which the trace is written, once there has been a reply.
	request *inferscalev1.RecordJobsRequest
	trace   *bufio.Writer
	errOut  io.Writer

	jobs, untimed float64
	gaps          int
	// failure is the last call's, and fault the last reply's. Each is told once.
	failure            error
	fault              string
	hasToldOfEstimates bool
}

func newRecordCommand() *cobra.Command {
	var connection clientFlags
	var length time.Duration
	cmd := &cobra.Command{
		Use:   "record namespace/name",
		Short: "Print a workload's jobs as they finish, as a trace for simulate",
		Long: "record prints each job's arrival, run time and wait as CSV, with neither its id nor its contents.\n" +
			"It runs until it is interrupted, outlasts a restart of inferscale, and tells of any jobs that it missed.",
		Example: "  inferscale record ml/worker --for 24h > day.csv\n" +
			"  inferscale simulate --trace day.csv --latency-target 60s,120s,300s",
		RunE: func(cmd *cobra.Command, args []string) error {
			namespace, name, _ := strings.Cut(strings.Join(args, " "), "/")
			if len(args) != 1 || name == "" {
				return errors.New("record takes one workload, as namespace/name: inferscale explain lists them")
			}
			if length < 0 {
				return errors.New("--for must not be negative")
			}
			scaler, err := connection.connect()
			if err != nil {
				return err
			}
			defer scaler.Close()
			r := recorder{
				client: scaler, request: &inferscalev1.RecordJobsRequest{Namespace: namespace, Name: name},
				trace: bufio.NewWriter(cmd.OutOrStdout()), errOut: cmd.ErrOrStderr(),
			}
			return r.run(cmd.Context(), length)
		},
	}
	connection.register(cmd)
	cmd.Flags().DurationVar(&length, "for", 0, "stop after this long (default: when interrupted)")
	return cmd
}

// run takes a length of zero for no limit. Only its first call must succeed.
func (r *recorder) run(ctx context.Context, length time.Duration) error {
	// An interrupt ends the loop and not a call, so that one last call fetches what is left.
	calls := context.WithoutCancel(ctx)
	first, err := r.client.RecordJobs(calls, r.request)
	if err != nil {
		return err
	}
	r.request.StartTime = first.GetEndTime()
	fmt.Fprintln(r.trace, traceHeader)
	if length > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, length)
		defer cancel()
	}
	for isLast := false; !isLast; {
		select {
		case <-ctx.Done():
			isLast = true
		case <-time.After(recordInterval):
		}
		r.fetch(calls)
		if err := r.trace.Flush(); err != nil {
			return err
		}
	}
	if r.failure != nil {
		r.noteGap("jobs are missing from %s to the end", r.request.GetStartTime().AsTime().Format(traceTime))
	}
	fmt.Fprintf(r.errOut, "Jobs recorded: %.0f. Left out as untimed: %.0f. Gaps: %d.\n", r.jobs, r.untimed, r.gaps)
	return r.trace.Flush()
}

func (r *recorder) fetch(ctx context.Context) {
	reply, err := r.client.RecordJobs(ctx, r.request)
	if code := status.Code(err); code != codes.OK && code != status.Code(r.failure) {
		fmt.Fprintf(r.errOut, "inferscale: %v\nStill trying.\n", err)
	}
	r.failure = err
	if err != nil {
		return
	}
	asked, from, to := r.request.GetStartTime().AsTime(), reply.GetStartTime().AsTime(), reply.GetEndTime().AsTime()
	r.request.StartTime = reply.GetEndTime()
	if !from.Equal(asked) {
		r.noteGap("jobs are missing from %s to %s: inferscale restarted or record fell behind",
			asked.Format(traceTime), from.Format(traceTime))
	}
	// A reply that covers no sample says nothing of the queue.
	if to.After(from) {
		r.noteFault(reply.GetFault(), from)
	}
	if untimed := reply.GetUntimedJobs(); untimed > 0 {
		r.untimed += untimed
		fmt.Fprintf(r.trace, "# left out as untimed: %.0f\n", untimed)
	}
	for _, job := range reply.GetJobs() {
		r.write(job)
	}
}

func (r *recorder) noteFault(fault string, at time.Time) {
	switch {
	case fault != "" && r.fault == "":
		r.noteGap("jobs may be missing from %s: they cannot be timed", at.Format(traceTime))
		fmt.Fprintln(r.errOut, "inferscale:", check.Printable(fault))
	case fault == "" && r.fault != "":
		r.note("jobs are timed again from " + at.Format(traceTime))
	}
	r.fault = fault
}

func (r *recorder) noteGap(format string, args ...any) {
	r.gaps++
	r.note(fmt.Sprintf(format, args...))
}

// note also leaves a comment in the trace. Its text must have no comma or quote, so that it stays one field.
func (r *recorder) note(text string) {
	fmt.Fprintln(r.trace, "#", text)
	fmt.Fprintln(r.errOut, "inferscale:", text)
}

func (r *recorder) write(job *inferscalev1.Job) {
	if reason := job.GetEstimateReason(); reason != "" && !r.hasToldOfEstimates {
		r.hasToldOfEstimates = true
		fmt.Fprintln(r.errOut, "inferscale: some times are estimates:", check.Printable(reason))
	}
	wait, run := job.GetWait().AsDuration(), job.GetRun().AsDuration()
	arrival := job.GetEndTime().AsTime().Add(-wait - run)
	for range int(job.GetCount()) {
		fmt.Fprintf(r.trace, "%s,%.3f,%.3f\n", arrival.Format(traceTime), run.Seconds(), wait.Seconds())
		r.jobs++
	}
}
