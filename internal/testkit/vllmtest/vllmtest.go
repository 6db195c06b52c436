//go:build unix

// Package vllmtest runs real vLLM servers on a GPU that only sleeps, and a client that keeps its own record.
package vllmtest

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
)

var (
	//go:embed fork_servers.py
	forkServers string
	//go:embed sleeping_gpu.py
	sleepingGPU []byte
)

// GPU is what a step costs, and the size of the KV cache.
type GPU struct {
	Step, PromptToken, OutputToken time.Duration
	CacheTokens                    int
}

// Launcher starts servers within a second each. They all end with its test.
type Launcher struct {
	folder string
	mu     sync.Mutex
	orders io.Writer
	groups io.Reader
}

// NewLauncher needs vllm-python, which scripts/fetch-programs.sh installs. Its servers download and report nothing.
func NewLauncher(t testing.TB) *Launcher {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	python, err := filepath.EvalSymlinks(testkit.Program(t, "vllm-python"))
	must(err)
	folder := t.TempDir()
	must(os.WriteFile(filepath.Join(folder, "sleeping_gpu.py"), sleepingGPU, 0o600))
	log, err := os.Create(filepath.Join(folder, "log"))
	must(err)
	groups, groupsEnd, err := os.Pipe()
	must(err)

	command := exec.CommandContext(t.Context(), python, "-c", forkServers)
	command.Dir, command.Stdout, command.Stderr, command.ExtraFiles = folder, log, log, []*os.File{groupsEnd}
	command.Env = []string{
		"HOME=" + folder, "PYTHONPATH=" + folder, "PATH=" + filepath.Dir(python), "USER=vllm", "OMP_NUM_THREADS=1",
		"VLLM_HOST_IP=127.0.0.1", "VLLM_USE_V1=1", "VLLM_NO_USAGE_STATS=1", "HF_HUB_OFFLINE=1", "TOKENIZERS_PARALLELISM=false",
		// OpenMP registers by process number in /dev/shm, where a killed server's entry stays.
		"KMP_DUPLICATE_LIB_OK=TRUE",
	}
	orders, err := command.StdinPipe()
	must(err)
	command.Cancel = orders.Close
	must(command.Start())
	must(groupsEnd.Close())
	t.Cleanup(func() {
		_ = command.Wait() // It reports the end of the test.
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("vLLM's log ends:\n%s", text[max(len(text)-3000, 0):])
		}
		log.Close()
		groups.Close()
	})
	return &Launcher{folder: folder, orders: orders, groups: groups}
}

// Server is one vLLM, which is several processes.
type Server struct {
	Address  string
	group    int
	hangFile string
}

// Start returns once the server is healthy. It takes vLLM's own flags.
func (l *Launcher) Start(ctx context.Context, address string, gpu GPU, flags ...string) (*Server, error) {
	host, port, _ := net.SplitHostPort(address)
	server := &Server{Address: address, hangFile: filepath.Join(l.folder, "hang-"+address)}
	order := struct {
		GPU      GPU
		HangFile string
		Flags    []string
	}{gpu, server.hangFile, append([]string{"--host", host, "--port", port}, flags...)}

	l.mu.Lock()
	err := json.NewEncoder(l.orders).Encode(order)
	if err == nil {
		_, err = fmt.Fscanln(l.groups, &server.group)
	}
	l.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("starting vLLM: %w", err)
	}
	return server, testkit.Retry(3*time.Minute, 200*time.Millisecond, func() error {
		_, err := server.Get(ctx, "/health")
		return err
	})
}

// Get returns the body of a page.
func (s *Server) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Address+path, nil)
	if err != nil {
		return "", err
	}
	response, err := direct.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// Hang stops the engine in its next step. The API server goes on answering.
func (s *Server) Hang() error { return os.WriteFile(s.hangFile, nil, 0o600) }

// Kill ends the server before its launcher's test does.
func (s *Server) Kill() {
	_ = syscall.Kill(-s.group, syscall.SIGKILL) // It may have ended by itself.
}
