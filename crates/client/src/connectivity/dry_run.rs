//! `--dry-run`: what a run would make on a sound cluster, and the rights that it needs.

use nodenet_render::plain;
use serde::Serialize;
use serde_json::{Value, json};

use super::objects::{Manifest, PolicyPlan, Role, ServicePlan};
use super::report::TestId;
use super::{Format, Plan};
use crate::in_pod::resources_to_try;
use crate::{Failure, output};

#[derive(Serialize)]
struct Right<'a> {
    verbs: Vec<&'static str>,
    resource: &'static str,
    /// `None` for the whole cluster.
    namespace: Option<&'a str>,
    /// Without an optional one, less is said.
    optional: bool,
}

pub fn print(plan: &Plan) -> Result<(), Failure> {
    let (objects, rights) = (Vec::from_iter(objects(plan).into_iter().map(|it| it.body)), rights(plan));
    if plan.args.output == Format::Json {
        let all = json!({"objects": objects, "rights": rights, "notes": plan.selection.notes});
        return output::print_json(serde_json::to_vec_pretty(&all));
    }
    let right = |Right { verbs, resource, namespace, optional }: &Right| {
        let place = namespace.map_or("across the cluster".into(), |namespace| format!("in {namespace}"));
        format!("#   {} {resource} {place}{}\n", verbs.join(", "), if *optional { " (optional)" } else { "" })
    };
    let notes = String::from_iter(plan.selection.notes.iter().map(|note| format!("# Note: {}\n", plain(note))));
    // JSON is YAML too.
    let documents = String::from_iter(objects.iter().map(|object| format!("---\n{object:#}\n")));
    output::print(format!("{notes}# Rights:\n{}{documents}", String::from_iter(rights.iter().map(right))))
}

fn objects(plan: &Plan) -> Vec<Manifest> {
    let (blueprint, nodes) = (&plan.blueprint, &plan.selection.nodes);
    let [resources, ..] = resources_to_try(&Value::Null);
    let mut all = vec![blueprint.anchor()];
    for (number, node) in nodes.iter().enumerate().filter(|(_, node)| node.ready) {
        all.extend([Role::Client, Role::Server].map(|role| blueprint.pod(role, number, &node.name, &resources)));
    }
    let numbers = || (0..nodes.len()).filter(|number| nodes[*number].ready);
    let mut services = Vec::new();
    if plan.has(TestId::NewService) {
        services.extend([ServicePlan::ClusterIp(Role::Server, 0), ServicePlan::Headless(0), ServicePlan::Hairpin]);
    }
    if plan.has(TestId::NodePort) && nodes.len() > 1 {
        services.extend(numbers().map(ServicePlan::LocalNodePort).chain([ServicePlan::NodePort(0)]));
    }
    if plan.has(TestId::LongConnection) {
        services.extend(numbers().map(ServicePlan::Pool));
    }
    all.extend(services.into_iter().map(|service| blueprint.service(service)));
    if plan.has(TestId::Policy) {
        all.extend([PolicyPlan::Deny, PolicyPlan::Allow].map(|policy| blueprint.policy(policy)));
    }
    all
}

fn rights<'a>(plan: &'a Plan) -> Vec<Right<'a>> {
    // A new namespace has no RoleBinding.
    let own = (!plan.blueprint.makes_namespace()).then_some(plan.blueprint.namespace.as_str());
    let needed = |verbs: &'static str, resource, namespace| Right {
        verbs: verbs.split(' ').collect(),
        resource,
        namespace,
        optional: false,
    };
    let optional = |verbs, resource, namespace| Right { optional: true, ..needed(verbs, resource, namespace) };
    let mut rights = vec![
        needed("list", "nodes", None),
        needed("create get list patch delete", if own.is_some() { "configmaps" } else { "namespaces" }, own),
        needed("create get list deletecollection", "pods", own),
        needed("get create", "pods/portforward", own),
        needed("get", "pods/log", own),
        needed("list", "events", own),
        needed("create patch deletecollection", "services", own),
        needed("list", "networkpolicies.networking.k8s.io", own),
    ];
    if plan.has(TestId::Policy) {
        rights.push(needed("create deletecollection", "networkpolicies.networking.k8s.io", own));
        rights.push(needed("list", "networkpolicies.networking.k8s.io", None));
    }
    rights.extend(own.is_none().then(|| optional("get", "configmaps", None)));
    rights.extend(["services", "pods"].map(|resource| optional("list", resource, Some("kube-system"))));
    rights.extend(plan.agents.first().map(|agent| optional("get", "pods/proxy", Some(agent.namespace.as_str()))));
    rights
}
