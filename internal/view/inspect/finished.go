package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/inferscale/inferscale/internal/signal"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

func (s *service) RecordJobs(
	_ context.Context, request *inferscalev1.RecordJobsRequest,
) (*inferscalev1.RecordJobsResponse, error) {
	w, err := s.find(request.GetNamespace(), request.GetName())
	if err != nil {
		return nil, err
	}
	if !w.TimesJobs() {
		return nil, status.Errorf(codes.InvalidArgument, "the jobs of %q are not timed, so they cannot be recorded. "+
			"That takes a latencyTarget, and a Redis queue whose running jobs show: "+
			"Celery, BullMQ, RQ, a stream, or a list with redisProcessingList", w.Namespace+"/"+w.Name)
	}
	var after time.Time
	if start := request.GetStartTime(); start != nil {
		after = start.AsTime()
	}
	batches, from, to := w.Jobs.Record(after)
	reply := &inferscalev1.RecordJobsResponse{StartTime: timestamppb.New(from), EndTime: timestamppb.New(to)}
	for _, batch := range batches {
		reply.UntimedJobs += batch.Untimed
		reply.Fault = cmp.Or(reply.GetFault(), text(batch.Fault))
		for _, job := range batch.Finished {
			reply.Jobs = append(reply.Jobs, jobView(job, batch.AtMost))
		}
	}
	return reply, nil
}

// jobView leaves out the id.
func jobView(job signal.Job, atMost string) *inferscalev1.Job {
	return &inferscalev1.Job{
		EndTime: timestamppb.New(job.Ended), Wait: durationpb.New(job.Wait), Run: durationpb.New(job.Run),
		Count: job.Count, EstimateReason: text(atMost),
	}
}

// LateJob is a late job in words.
type LateJob struct{ Ended, Wait, Run, ID string }

// LateJobs tells a workload's late jobs, newest first.
func LateJobs(w *inferscalev1.Workload) (told []LateJob) {
	for _, job := range slices.Backward(w.GetLateJobs()) {
		hedge := ""
		if job.GetEstimateReason() != "" {
			hedge = "~"
		}
		id := cmp.Or(job.GetId(), "-")
		if job.GetCount() > 1 {
			id += fmt.Sprintf(" (one of %.0f alike)", job.GetCount())
		}
		told = append(told, LateJob{
			Ended: job.GetEndTime().AsTime().Local().Format("Mon 15:04:05 MST"), ID: id,
			Wait: hedge + Duration(job.GetWait().AsDuration()), Run: hedge + Duration(job.GetRun().AsDuration()),
		})
	}
	return told
}

// LateJobsNote explains the mark of an estimate, if a late job has one.
func LateJobsNote(w *inferscalev1.Workload) string {
	for _, job := range slices.Backward(w.GetLateJobs()) {
		if reason := job.GetEstimateReason(); reason != "" {
			return "~ marks an estimate, which may also have the wrong id: " + reason
		}
	}
	return ""
}
