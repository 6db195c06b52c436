package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// Workloads returns a file for serve --workloads, which samples each migrated ScaledObject while KEDA's triggers
// are still in charge. An entry that cannot work yet is commented out, and its object gets a note. The namespace
// is for objects that name none.
func (r *Result) Workloads(namespace string) []byte {
	var entries []string
	head := "workloads: []"
	taken := map[string]bool{}
	for _, o := range r.migrated() {
		if o.isJob {
			o.note("it is not in the workloads file, since a ScaledJob has no replicas to compare")
			continue
		}
		metadata := o.Manifest.Get("metadata").Texts()
		in := cmp.Or(metadata["namespace"], namespace)
		for _, t := range o.triggers {
			name := numbered(metadata["name"], func(name string) bool { return taken[in+"/"+name] })
			taken[in+"/"+name] = true
			fields, lack := o.entry(t)
			fields = append([]yamldoc.Field{{Key: "namespace", Value: in}, {Key: "name", Value: name}}, fields...)
			if len(validation.IsDNS1123Label(in))+len(validation.IsDNS1123Subdomain(name)) > 0 {
				lack = "give it a namespace and a name that Kubernetes allows"
			}
			prefix := "  "
			if lack == "" {
				head = "workloads:"
			} else {
				prefix = "  # "
				entries = append(entries, prefix+"To use this entry, "+check.Printable(lack)+".")
				o.note("its entry in the workloads file is commented out: %s", lack)
			}
			for _, line := range yamldoc.ItemLines(fields) {
				entries = append(entries, prefix+line)
			}
		}
	}
	if head != "workloads:" && len(entries) > 0 {
		head += " # Remove the [] when you use an entry."
	}
	return []byte(strings.Join(append([]string{head}, entries...), "\n") + "\n")
}

// entry returns the fields after an entry's name, and what the user must still do, if anything.
func (o *Object) entry(t *newTrigger) (fields []yamldoc.Field, lack string) {
	keys := maps.Clone(t.Keys)
	delete(keys, "scalerAddress")
	// The file has no TriggerAuthentication, so each key that one fills is left for the user.
	var missing []string
	for _, fill := range t.fills {
		keys[fill.Key] = ""
		if strings.HasSuffix(fill.Key, trigger.FromEnv) {
			keys[fill.Key] = fill.Parameters[0]
		} else {
			missing = append(missing, fill.Key)
		}
	}
	env := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if !strings.HasSuffix(key, trigger.FromEnv) {
			continue
		}
		value := t.Variables[t.Keys[key]]
		env[keys[key]] = value
		if !isShown(value) {
			missing = append(missing, "the variable of "+key)
		}
	}
	if read := t.needs.KEDA; read != nil {
		keys[read.ObjectKey] = o.Manifest.Get("metadata", "name").Text()
	}

	target := o.spec.Get("scaleTargetRef").Texts()
	maps.DeleteFunc(target, func(key, value string) bool {
		return value == "" || !slices.Contains([]string{"apiVersion", "kind", "name"}, key)
	})
	fields = append(o.limits(), yamldoc.Field{Key: "scaleTargetRef", Value: o.fields(target)},
		yamldoc.Field{Key: "trigger", Value: o.fields(keys)})
	if len(env) > 0 {
		fields = append(fields, yamldoc.Field{Key: "env", Value: o.fields(env)})
	}
	switch {
	case len(missing) > 0:
		return fields, "fill in " + strings.Join(missing, " and ")
	case t.Inert != nil && (t.item.Get("name").Text() == "" || o.spec.Get("fallback").Present()):
		return fields, fmt.Sprintf("see that KEDA's trigger is named %.63q, and that its object has no fallback", t.Name)
	}
	return fields, ""
}

// limits are those that the object's answers would meet.
func (o *Object) limits() (fields []yamldoc.Field) {
	if least, _ := o.spec.Get("minReplicaCount").Count(); !o.reachesZero() {
		fields = append(fields, yamldoc.Field{Key: "minReplicaCount", Value: least})
	}
	most, _ := o.spec.Get("maxReplicaCount").Count()
	if slices.ContainsFunc(o.spec.Get("triggers").Items(), func(t yamldoc.Value) bool { return t.Get("type").Text() == "cron" }) {
		o.note("the workloads file knows nothing of its cron trigger, so it counts those replicas as saved")
	}
	return append(fields, yamldoc.Field{Key: "maxReplicaCount", Value: cmp.Or(most, kedaapi.DefaultMaxReplicas)})
}
