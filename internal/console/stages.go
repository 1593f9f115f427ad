package console

import (
	"net/http"
	"strconv"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

func (s *Server) addStages() {
	const stagePath, rolloutPath = functionPath + "/stages/{stage}", functionPath + "/rollout"
	addJSON(s, operation{
		id: "listStages", method: http.MethodGet, path: functionPath + "/stages", needs: needRead,
		summary: "List a function's stages, all but production",
	}, s.listStages)
	addJSON(s, operation{
		id: "getStage", method: http.MethodGet, path: stagePath, needs: needRead,
		summary: "Get a stage",
	}, s.getStage)
	addJSON(s, operation{
		id: "putStage", method: http.MethodPut, path: stagePath, needs: needDeploy,
		summary: "Make a stage, or change its revision, access or variables",
	}, s.putStage)
	addJSON(s, operation{
		id: "deleteStage", method: http.MethodDelete, path: stagePath, needs: needDeploy,
		summary: "Delete a stage that no schedule or route calls",
	}, s.deleteStage)
	addJSON(s, operation{
		id: "promote", method: http.MethodPost, path: functionPath + "/promote", needs: needDeploy,
		summary: "Move a revision to production or another stage, at once or in a roll-out",
	}, s.promote)
	addJSON(s, operation{
		id: "getRollout", method: http.MethodGet, path: rolloutPath, needs: needRead,
		summary: "Get the roll-out that is under way, or else the last",
	}, s.getRollout)
	addJSON(s, operation{
		id: "cancelRollout", method: http.MethodDelete, path: rolloutPath, needs: needDeploy,
		summary: "Cancel the roll-out, and give all calls back to the old revision",
	}, s.cancelRollout)
}

func (r *request) stage() string { return r.PathValue("stage") }

func (r *request) stagesOf(f *deploy.Function) []api.FunctionStage {
	all := []api.FunctionStage{}
	for _, alias := range f.Stages() {
		all = append(all, r.stageOf(f, alias))
	}
	return all
}

func (r *request) stageOf(f *deploy.Function, alias *fissionv1.FunctionAlias) api.FunctionStage {
	entry := f.Settings.StageOf(f.Function, alias.Name)
	out := api.FunctionStage{
		Name: tenonv1.StageName(alias), Public: entry.Public,
		AppURL: r.server.originOf(r.tenant, route.StageLabel(f.Namespace, alias.Name)),
	}
	var secrets []string
	out.Env, secrets, out.SecretEnv = deploy.Variables(entry.Variables)
	for _, name := range secrets {
		out.SecretEnv[name] = name
	}
	if v := f.Objects().Version(alias.Primary()); v != nil {
		out.Revision = int(v.Spec.Sequence)
		out.CodeDigest = deploy.CodeDigestOf(v)
	}
	return out
}

func (s *Server) listStages(r *request, _ *none) ([]api.FunctionStage, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return nil, err
	}
	return r.stagesOf(f), nil
}

func (s *Server) getStage(r *request, _ *none) (api.FunctionStage, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return api.FunctionStage{}, err
	}
	alias, err := f.Stage(r.stage())
	if err != nil {
		return api.FunctionStage{}, err
	}
	return r.stageOf(f, alias), nil
}

func (s *Server) putStage(r *request, in *api.StageChanges) (api.UpdatedStage, error) {
	changes := deploy.StageChanges{Public: in.Public, Env: in.Env, SecretEnv: in.SecretEnv, NoCheck: in.NoCheck}
	f, err := s.Functions.SetStage(r.ctx, r.tenant, r.name(), r.stage(), in.Revision, changes)
	if err != nil {
		return api.UpdatedStage{}, err
	}
	r.noteName("stage", r.stage())
	alias, err := f.Stage(r.stage())
	if err != nil {
		return api.UpdatedStage{}, err
	}
	return api.UpdatedStage{FunctionStage: r.stageOf(f, alias), Unchecked: f.Unchecked, Live: f.Live}, nil
}

func (s *Server) deleteStage(r *request, _ *none) (api.Deleted, error) {
	if err := s.Functions.DeleteStage(r.ctx, r.tenant, r.name(), r.stage()); err != nil {
		return api.Deleted{}, err
	}
	r.noteName("stage", r.stage())
	return deleted(r.stage()), nil
}

func (s *Server) promote(r *request, in *api.Promotion) (api.Updated, error) {
	p := deploy.Promotion{From: in.From, Revision: in.Revision, To: in.To, NoCheck: in.NoCheck}
	if in.Rollout != nil {
		plan, err := in.Rollout.Complete()
		if err != nil {
			return api.Updated{}, apierror.Invalid("%v", err)
		}
		p.Steps = &deploy.Steps{Share: plan.Share, Step: plan.Step, Interval: plan.Interval, MaxErrors: *plan.MaxErrors}
	}
	f, err := s.Functions.Promote(r.ctx, r.tenant, r.name(), p)
	if err != nil {
		return api.Updated{}, err
	}
	r.noteName("from", in.From)
	r.noteName("to", in.To)
	if in.Revision == 0 && f.Deployed != nil {
		r.noteName("revision", strconv.FormatInt(f.Deployed.Spec.Sequence, 10))
	}
	return r.updated(f, nil)
}

// rolloutOf describes a roll-out, which may be nil.
func rolloutOf(r *deploy.Rollout) *api.Rollout {
	if r == nil {
		return nil
	}
	spec := &r.Canary.Spec
	return &api.Rollout{
		State: r.State, From: r.From, To: r.To, Share: r.Share, Message: r.Message,
		Step: spec.WeightIncrement, Interval: spec.Duration, MaxErrors: spec.FailureThreshold,
		StartedAt: r.Canary.CreationTimestamp.UTC(),
	}
}

func (s *Server) getRollout(r *request, _ *none) (*api.Rollout, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return nil, err
	}
	rollout, err := f.LastRollout()
	return rolloutOf(rollout), err
}

func (s *Server) cancelRollout(r *request, _ *none) (*api.Rollout, error) {
	rollout, err := s.Functions.CancelRollout(r.ctx, r.tenant, r.name())
	return rolloutOf(rollout), err
}
