package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/view/inspect"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	watchInterval = time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

// explanation is one run of explain. An empty name asks for the table.
type explanation struct {
	client          *client
	namespace, name string
	output          string
	watch, full     bool
}

func newExplainCommand() *cobra.Command {
	var connection clientFlags
	var e explanation
	cmd := &cobra.Command{
		Use:   "explain [namespace/name]",
		Short: "Show why each workload has the replicas it has",
		Long: "With no name, explain lists a running inferscale's workloads and their totals. With one, it shows\n" +
			"the answer, what needs attention, the scorecard, each signal's vote and the last late jobs.\n" +
			"It changes nothing.",
		Example: "  inferscale explain\n  inferscale explain ml/llm --watch\n  inferscale explain ml/llm --output json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := e.complete(args); err != nil {
				return err
			}
			scaler, err := connection.connect()
			if err != nil {
				return err
			}
			defer scaler.Close()
			e.client = scaler
			if e.watch {
				return e.runWatch(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
			}
			return e.runOnce(cmd.Context(), cmd.OutOrStdout())
		},
	}
	connection.register(cmd)
	cmd.Flags().StringVarP(&e.namespace, "namespace", "n", "", "only this namespace (default: all)")
	cmd.Flags().StringVarP(&e.output, "output", "o", "text", "text or json")
	cmd.Flags().BoolVarP(&e.watch, "watch", "w", false, "show it again every second; with json, one line each time")
	cmd.Flags().BoolVar(&e.full, "full", false,
		"with a name, also show what was learned, every trigger with its changes and keys, and all episodes")
	return cmd
}

func (e *explanation) complete(args []string) error {
	e.output = strings.ToLower(e.output)
	if e.output != "text" && e.output != "json" {
		return errors.New("--output must be text or json")
	}
	if len(args) == 0 {
		return nil
	}
	e.name = args[0]
	if namespace, name, ok := strings.Cut(args[0], "/"); ok {
		e.namespace, e.name = namespace, name
	}
	if e.name == "" {
		return fmt.Errorf("%q names no workload: give namespace/name, or nothing to list them all", args[0])
	}
	return nil
}

func (e *explanation) runOnce(ctx context.Context, out io.Writer) error {
	report, err := e.report(ctx)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, report)
	return err
}

// runWatch waits for a workload to appear, but not for a server that it has never reached.
func (e *explanation) runWatch(ctx context.Context, out, errOut io.Writer) error {
	report, failure := e.report(ctx)
	if failure != nil && status.Code(failure) != codes.NotFound {
		return failure
	}
	redraw := e.output == "text" && isTerminal(out)
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	lastCode := codes.OK
	for ctx.Err() == nil {
		switch {
		case redraw && failure != nil:
			report = clearScreen + failure.Error() + "\n"
		case redraw:
			report = clearScreen + report
		case failure != nil && status.Code(failure) != lastCode:
			fmt.Fprintln(errOut, "inferscale:", failure)
		case failure == nil && e.output == "text":
			report += "\n"
		}
		lastCode = status.Code(failure)
		if _, err := io.WriteString(out, report); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
			report, failure = e.report(ctx)
		}
	}
	return nil
}

func isTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func (e *explanation) report(ctx context.Context) (string, error) {
	if e.name == "" {
		return e.reportAll(ctx)
	}
	workload, err := e.find(ctx)
	if err != nil {
		return "", err
	}
	if e.output == "json" {
		return formatJSON(workload, !e.watch)
	}
	return formatWorkload(workload, e.full, time.Now()), nil
}

func (e *explanation) reportAll(ctx context.Context) (string, error) {
	all, err := e.client.workloads(ctx, e.namespace)
	if err != nil {
		return "", err
	}
	if e.output == "json" {
		return formatJSON(all, !e.watch)
	}
	return formatTable(all), nil
}

// find takes a name without its namespace if only one namespace has it.
func (e *explanation) find(ctx context.Context) (*inferscalev1.Workload, error) {
	if e.namespace != "" {
		return e.client.workload(ctx, e.namespace, e.name)
	}
	all, err := e.client.workloads(ctx, "")
	if err != nil {
		return nil, err
	}
	var namespaces []string
	for _, w := range all.GetWorkloads() {
		if w.GetName() == e.name {
			namespaces = append(namespaces, w.GetNamespace())
		}
	}
	switch len(namespaces) {
	case 0:
		text := fmt.Sprintf("no namespace has a workload named %q. %s", e.name, inspect.WhyAbsent)
		return nil, &callError{status.New(codes.NotFound, text)}
	case 1:
		return e.client.workload(ctx, namespaces[0], e.name)
	default:
		return nil, fmt.Errorf("%d namespaces have a workload named %q: give one, as in %s",
			len(namespaces), e.name, check.Printable(namespaces[0]+"/"+e.name))
	}
}

// formatJSON lays the text out itself, since protojson varies its spacing on purpose.
func formatJSON(message proto.Message, indent bool) (string, error) {
	encoded, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return "", err
	}
	var laidOut bytes.Buffer
	if indent {
		err = json.Indent(&laidOut, encoded, "", "  ")
	} else {
		err = json.Compact(&laidOut, encoded)
	}
	if err != nil {
		return "", err
	}
	return escapeUnprintable(laidOut.String()) + "\n", nil
}

// escapeUnprintable goes further than JSON, which escapes only the control characters of ASCII. A
// terminal acts on more.
func escapeUnprintable(jsonText string) string {
	var out strings.Builder
	for _, r := range jsonText {
		if r == '\n' || strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
