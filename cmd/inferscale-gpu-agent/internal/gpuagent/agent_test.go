package gpuagent

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

type engineFunc func() ([]device, error)

func (f engineFunc) read() ([]device, error) { return f() }
func (engineFunc) close()                    {}

// sampling runs an agent on an engine, and returns the status of its paths after a delay.
func sampling(t *testing.T, logger *zap.Logger, read engineFunc) func(time.Duration) [3]int {
	a := newAgent(Options{Interval: time.Second, Logger: logger})
	a.connect = func(HostEngine, time.Duration) (engine, error) { return read, nil }
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go func() { _ = a.sampleDevices(ctx) }()
	return func(delay time.Duration) (codes [3]int) {
		time.Sleep(delay)
		synctest.Wait()
		for i, path := range []string{"/metrics", "/readyz", "/healthz"} {
			reply := httptest.NewRecorder()
			a.handler().ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
			codes[i] = reply.Code
		}
		return codes
	}
}

func TestHangingCallFailsReadinessThenLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan struct{}, 1)
		defer close(answers)
		answers <- struct{}{}
		after := sampling(t, zap.NewNop(), func() ([]device, error) {
			<-answers
			return nil, nil
		})
		for _, step := range []struct {
			delay time.Duration
			want  [3]int
		}{{0, [3]int{200, 200, 200}}, {10 * time.Second, [3]int{503, 503, 200}}, {hungAfter, [3]int{503, 503, 503}}} {
			if got := after(step.delay); got != step.want {
				t.Errorf("after %v: %v", step.delay, got)
			}
		}
	})
}

func TestLastingFaultIsLoggedOnceAndPasses(t *testing.T) {
	for name, fault := range map[string]engineFunc{
		"an error": func() ([]device, error) { return nil, errors.New("away") },
		"a panic":  func() ([]device, error) { panic("index out of range") },
	} {
		synctest.Test(t, func(t *testing.T) {
			core, logs := observer.New(zap.WarnLevel)
			mended := time.Now().Add(time.Hour)
			after := sampling(t, zap.New(core), func() ([]device, error) {
				if time.Now().Before(mended) {
					return fault()
				}
				return nil, nil
			})
			if during, later := after(time.Hour-time.Second), after(time.Minute); during != [3]int{503, 503, 200} || later[0] != 200 || logs.Len() != 1 {
				t.Errorf("%s: %v, then %v, with %d warnings", name, during, later, logs.Len())
			}
		})
	}
}

func TestHostEngineFlag(t *testing.T) {
	for text, want := range map[string]HostEngine{
		"": {}, "Embedded": {}, "engine:5555": {address: "engine:5555"}, "tcp://engine:5555": {address: "engine:5555"},
		"unix:///run/engine": {"/run/engine", true}, "/run/engine": {"/run/engine", true},
	} {
		var got HostEngine
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"engine", ":5555", "engine:0", "http://engine:5555", "unix://relative"} {
		if new(HostEngine).Set(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func resolveAnyMIG(string) (deviceID, error) { return deviceID{"GPU-parent", "7"}, nil }

func TestDeviceIDs(t *testing.T) {
	for id, want := range map[string][2]string{
		"GPU-a": {"GPU-a"}, "GPU-a::3": {"GPU-a"}, "MIG-b": {"GPU-parent", "7"}, "MIG-b::0": {"GPU-parent", "7"},
		"MIG-GPU-a/5/0": {"GPU-a", "5"}, "nvidia0": {"nvidia0"}, "nvidia10/vgpu1": {"nvidia10"},
		"nvidia0/gi2": {"nvidia0", "2"}, "nvidia0/gi2/vgpu1": {"nvidia0", "2"}, "0000:3b:02.0": {}, "": {},
	} {
		if gpu, instance, err := parseDeviceID(id, resolveAnyMIG); err != nil || [2]string{gpu, instance} != want {
			t.Errorf("%q: %q, %q, %v", id, gpu, instance, err)
		}
	}
}

func FuzzDeviceID(f *testing.F) {
	for _, id := range []string{"GPU-a::3", "MIG-GPU-a/5/0", "nvidia0/gi2/vgpu1"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		gpu, instance, _ := parseDeviceID(id, resolveAnyMIG)
		if gpu == "" && instance != "" || strings.Trim(instance, "0123456789") != "" || strings.Contains(gpu, "::") {
			t.Errorf("%q gave %q and %q", id, gpu, instance)
		}
	})
}
