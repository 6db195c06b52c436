package server_test

import (
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/server"
)

func TestEveryViewShowsTheAnswerAndNoSecret(t *testing.T) {
	const secret = "planted-secret"
	redis := redistest.StartReal(t, "--user", "scaler", "on", ">"+secret, "~*", "+@all")
	if err := redis.Client().RPush(t.Context(), "jobs", 1, 2, 3, 4, 5).Err(); err != nil {
		t.Fatal(err)
	}
	s := servertest.Start(t, server.Options{})
	keys := func(more ...string) []string {
		return append(more, "queueSource", "redis", "redisQueue", "jobs", "queueTarget", "2")
	}
	s.Await(servertest.Ref("good", keys("redisURL", "redis://scaler:"+secret+"@"+redis.Addr)...), 3, true)
	cause := s.AwaitError(servertest.Ref("wrong",
		keys("redisURL", redis.Addr, "redisUsername", "scaler", "redisPasswordFromEnv", secret+"-old")...), "").Message()

	inspect := inferscalev1.NewInspectClient(s.Conn)
	list, err := inspect.ListWorkloads(t.Context(), new(inferscalev1.ListWorkloadsRequest))
	if err != nil || len(list.GetWorkloads()) != 2 {
		t.Fatalf("got %v, error %v", list, err)
	}
	good, wrong := list.GetWorkloads()[0], list.GetWorkloads()[1]
	if good.GetDesiredReplicas() != 3 || wrong.DesiredReplicas != nil || wrong.GetTriggers()[0].GetDecision().GetFault() != cause {
		t.Errorf("want 3 replicas, and the fault %q: %v", cause, list)
	}

	views := map[string]string{"list": list.String(), "log": s.LogText()}
	for _, name := range []string{"good", "wrong"} {
		reply, err := inspect.GetWorkload(t.Context(), &inferscalev1.GetWorkloadRequest{Namespace: "test", Name: name})
		if err != nil {
			t.Fatal(err)
		}
		views[name] = reply.String()
	}
	for path, want := range map[string]string{
		"/": "wants 3 replicas", "/?namespace=test&name=good": "redisQueue", "/?namespace=test&name=wrong": "has no answer",
		"/metrics": `inferscale_desired_replicas{name="good",namespace="test"} 3`,
	} {
		if _, views[path] = s.Get(path); !strings.Contains(views[path], want) {
			t.Errorf("%s lacks %q:\n%s", path, want, views[path])
		}
	}
	for name, view := range views {
		if strings.Contains(view, secret) {
			t.Errorf("%s shows the secret:\n%s", name, view)
		}
	}
}
