// Package migrate rewrites manifests so that inferscale's triggers take the place of KEDA's.
//
// check reads the input and judges the result, each source translates the triggers that it replaces, and yamldoc
// edits the text. What is left for this package is the object as a whole:
//
//	triggers.go   where and how each trigger reads
//	sizing.go     its target and its waits
//	rewrite.go    the edits of the triggers and of the settings around them
//	workloads.go  the same triggers as a workloads file
//	report.go     what the user is told
package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// Options are the user's choices.
type Options struct {
	// ScalerAddress is where KEDA reaches inferscale.
	ScalerAddress string
	// LatencyTarget, unless zero, turns learned sizing on. ServiceTime is for the sources that then need it.
	LatencyTarget, ServiceTime time.Duration
	// With lists files and directories that hold what the input refers to. They are not rewritten.
	With []string
}

// Result is the outcome of a migration.
type Result struct {
	// Text is the whole input, with the changes.
	Text []byte
	// Objects are the ScaledObjects and ScaledJobs that had a trigger to migrate, in order.
	Objects []*Object
	// Unread is about the input that could not be read. That is in Text as it was.
	Unread []check.Finding

	file string
}

// Object is one ScaledObject or ScaledJob.
type Object struct {
	*check.Scaled
	// Obstacle is why the object was left as it was, or nil if it was migrated.
	Obstacle error
	// Notes say how the migrated object behaves differently. Warnings are check's about it.
	Notes    []string
	Warnings []check.Finding

	options Options
	schema  trigger.Schema
	// place is its index among all ScaledObjects and ScaledJobs of the input.
	place    int
	spec     yamldoc.Value
	isJob    bool
	triggers []*newTrigger
	// merged are KEDA's triggers that another has taken in.
	merged []yamldoc.Value
	editor *yamldoc.Editor
}

// Manifests migrates the objects of one input, which the name stands for in notes.
func Manifests(name string, input io.Reader, options Options) (*Result, error) {
	var start bytes.Buffer
	_, _ = io.CopyN(&start, input, 3) // ReadText meets the same error.
	encoder := encodingOf(start.Bytes()).NewEncoder()
	text, err := yamldoc.ReadText(io.MultiReader(&start, input), check.MaxFileMiB)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	found, unread := check.Survey(name, text, options.With)
	result := &Result{Unread: unread, file: name}
	schema := catalog.Schema()
	for place, scaled := range found {
		o := &Object{
			Scaled: scaled, options: options, schema: schema, place: place, editor: yamldoc.NewEditor(text),
			spec: scaled.Manifest.Get("spec"), isJob: scaled.Manifest.Get("kind").Text() == "ScaledJob",
		}
		if !o.UsesInferscale() && len(o.queueTriggers()) > 0 {
			o.Obstacle = o.migrate()
			result.Objects = append(result.Objects, o)
		}
	}
	checked, stillUnread := check.Survey(name, result.apply(text), options.With)
	if len(checked) != len(found) || len(stillUnread) > len(unread) {
		return nil, fmt.Errorf("%s has a layout that cannot be edited safely: reformat it, or migrate it by hand", name)
	}
	for _, o := range result.migrated() {
		o.Obstacle = o.judge(checked[o.place])
	}
	result.Text, err = encoder.Bytes(result.apply(text))
	return result, err
}

// encodingOf goes by the byte order mark, so that the result is saved as the input was.
func encodingOf(start []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(start, []byte("\ufeff")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(start, []byte{0xff, 0xfe}):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(start, []byte{0xfe, 0xff}):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return encoding.Nop
}

func (r *Result) migrated() (objects []*Object) {
	for _, o := range r.Objects {
		if o.Obstacle == nil {
			objects = append(objects, o)
		}
	}
	return objects
}

func (r *Result) apply(text []byte) []byte {
	var editors []*yamldoc.Editor
	for _, o := range r.migrated() {
		editors = append(editors, o.editor)
	}
	return yamldoc.Apply(text, editors...)
}

func (o *Object) migrate() error {
	if err := o.checkObject(); err != nil {
		return err
	}
	if err := o.planTriggers(); err != nil {
		return err
	}
	o.rewrite()
	return o.editor.Err
}

// checkObject finds what stands in the way whatever the triggers are.
func (o *Object) checkObject() error {
	switch {
	case o.Manifest.Get("apiVersion").Text() == "keda.k8s.io/v1alpha1":
		return errors.New("it is written for KEDA 1: move it to keda.sh/v1alpha1 first")
	case len(o.Manifest.Repeats()) > 0:
		return errors.New("it repeats a key, so a part of it is lost: put a --- line between objects")
	case len(o.Manifest.Get("metadata", "ownerReferences").Items()) > 0:
		return errors.New("a controller owns it, and would undo the change: change what it is made from")
	case o.spec.Get("advanced", "scalingModifiers", "formula").Text() != "":
		return errors.New("its scalingModifiers formula takes the triggers' own values, " +
			"and inferscale reports a replica count: rewrite it by hand")
	}
	settings := []yamldoc.Value{o.spec.Get("pollingInterval"), o.spec.Get("cooldownPeriod"), o.spec.Get(downWindow...)}
	for _, setting := range settings {
		if _, isNumber := setting.Count(); setting.Present() && !isNumber {
			return fmt.Errorf("%s is not a whole number: correct it, or render the template first", setting.Key())
		}
	}
	return nil
}

// judge takes the object as check finds it after the edits. inferscale looks a host up from its own namespace,
// so one that check doubts may be another server than KEDA's.
func (o *Object) judge(edited *check.Scaled) error {
	for _, t := range o.triggers {
		isWritten := func(item yamldoc.Value) bool { return maps.Equal(metadataOf(item), t.Keys) }
		if !slices.ContainsFunc(edited.Manifest.Get("spec", "triggers").Items(), isWritten) {
			return errors.New("its layout cannot be edited safely: reformat it")
		}
	}
	for _, finding := range edited.Findings() {
		switch {
		case finding.Severity == check.Error || finding.Rule == "wrong-host":
			return fmt.Errorf("the result would fail check: %s. %s", finding.Problem, finding.Fix)
		case finding.Severity == check.Warning:
			o.Warnings = append(o.Warnings, finding)
		}
	}
	return nil
}

func (o *Object) note(format string, values ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, values...))
}
