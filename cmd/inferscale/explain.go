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
	watch           bool
}

func newExplainCommand() *cobra.Command {
	var connection clientFlags
	var e explanation
	cmd := &cobra.Command{
		Use:   "explain [namespace/name]",
		Short: "Show why each workload has the replicas it has",
		Long: "With no name, explain lists the workloads that a running inferscale knows. With one, it shows each signal\n" +
			"and its vote, what holds the count, what was learned and the recent changes. It changes nothing.",
		Example: "  inferscale explain\n  inferscale explain ml/llm --watch\n  inferscale explain ml/llm --output json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := e.complete(args); err != nil {
				return err
			}
			if e.client, err = connection.connect(); err != nil {
				return err
			}
			defer e.client.Close()
			return e.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	connection.register(cmd)
	cmd.Flags().StringVarP(&e.namespace, "namespace", "n", "", "only this namespace (default: all)")
	cmd.Flags().StringVarP(&e.output, "output", "o", "text", "text or json")
	cmd.Flags().BoolVarP(&e.watch, "watch", "w", false, "show it again every second; with json, one line each time")
	return cmd
}

func (e *explanation) complete(args []string) error {
	if e.output = strings.ToLower(e.output); e.output != "text" && e.output != "json" {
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

func (e *explanation) run(ctx context.Context, out, errOut io.Writer) error {
	report, err := e.report(ctx)
	// A watch waits for a workload to appear, but not for a server that it has never reached.
	if err != nil && (!e.watch || status.Code(err) != codes.NotFound) {
		return err
	}
	if !e.watch {
		_, err := io.WriteString(out, report)
		return err
	}
	file, isFile := out.(*os.File)
	redraw := isFile && e.output == "text" && term.IsTerminal(int(file.Fd()))
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for lastFailure := codes.OK; ctx.Err() == nil; report, err = e.report(ctx) {
		switch {
		case redraw && err != nil:
			report = clearScreen + err.Error() + "\n"
		case redraw:
			report = clearScreen + report
		case err != nil && status.Code(err) != lastFailure:
			fmt.Fprintln(errOut, "inferscale:", err)
		case err == nil && e.output == "text":
			report += "\n"
		}
		lastFailure = status.Code(err)
		if _, err := io.WriteString(out, report); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}

func (e *explanation) report(ctx context.Context) (string, error) {
	if e.name == "" {
		all, err := e.client.workloads(ctx, e.namespace)
		switch {
		case err != nil:
			return "", err
		case e.output == "json":
			return formatJSON(&inferscalev1.ListWorkloadsResponse{Workloads: all}, !e.watch)
		}
		return formatTable(all), nil
	}
	w, err := e.find(ctx)
	switch {
	case err != nil:
		return "", err
	case e.output == "json":
		return formatJSON(w, !e.watch)
	}
	return formatWorkload(w, time.Now()), nil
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
	for _, w := range all {
		if w.GetName() == e.name {
			namespaces = append(namespaces, w.GetNamespace())
		}
	}
	switch len(namespaces) {
	case 0:
		return nil, &callError{status.Newf(codes.NotFound, "no namespace has a workload named %q. %s", e.name, inspect.WhyAbsent)}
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
	// JSON itself escapes only the control characters of ASCII, and a terminal acts on more.
	var out strings.Builder
	for _, r := range laidOut.String() {
		if r == '\n' || strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String() + "\n", nil
}
