//! Whether a controller has taken a door.

use jiff::{SignedDuration, Timestamp};
use nodenet_k8s::gateway::Gateway;
use nodenet_k8s::{Ingress, IngressClass};

use super::controller::Controller;
use super::doors::{Door, Doors};
use crate::why::cause::FlowCause;
use crate::why::phrases::list;
use crate::why::report::{Stage, State, Step};
use crate::why::source::Read;

/// ingress-nginx publishes addresses once a minute.
const TO_PUBLISH: SignedDuration = SignedDuration::from_secs(120);

/// A step only if something stands in the way, or could not be checked.
pub fn objection(doors: &Doors, door: Door, controller: &Read<Controller>) -> Option<Step> {
    match door {
        Door::Ingress(ingress) => of_ingress(doors, ingress, controller),
        Door::Gateway(gateway) => of_gateway(doors, gateway, controller),
    }
}

/// As far as its class alone shows.
pub fn is_taken(doors: &Doors, door: Door) -> bool {
    let has_class = match door {
        Door::Ingress(ingress) => doors.ingress_class(ingress).is_some() || ingress.spec.ingress_class_name.is_none(),
        Door::Gateway(gateway) => doors.gateway_class(gateway).is_some(),
    };
    has_class && (!doors.is_live || door.metadata().unapplied || !door.addresses().is_empty())
}

fn missing(door: Door, why: &str) -> Step {
    let classes = format!("kubectl get {}classes", door.kind().name.to_lowercase());
    Stage::Door
        .failed(FlowCause::IngressClassMissing, format!("{} {why}", door.name()))
        .next_command("See which classes there are.", classes)
        .next("Name the class of a controller that runs and watches this namespace.")
}

fn suspect(step: Step) -> Step {
    Step { state: State::Unknown, ..step }
}

/// Like cluster DNS, a class belongs to the cluster, and an app's manifests leave it out.
fn left_out(door: Door) -> Step {
    let summary =
        format!("the files hold no {}Class, so a controller is taken to serve {}", door.kind().name, door.name());
    Stage::Door.step(State::Skipped, summary)
}

fn of_ingress(doors: &Doors, ingress: &Ingress, controller: &Read<Controller>) -> Option<Step> {
    let door = Door::Ingress(ingress);
    let classes = match &doors.ingress_classes {
        Ok(classes) if classes.is_empty() && !doors.is_live => return Some(left_out(door)),
        Ok(classes) => classes,
        Err(unread) => return ingress.addresses().is_empty().then(|| unread.step(Stage::Door)),
    };
    let there_are = [format!("the IngressClasses are {}", list(classes.iter().map(|class| &class.metadata.name)))];
    let has_new_class = doors.is_live && doors.ingress_class(ingress).is_some_and(|class| class.metadata.unapplied);
    let is_seen = !ingress.metadata.unapplied && !has_new_class;
    let is_found = controller.as_ref().is_ok_and(Controller::is_found);
    match (doors.ingress_class(ingress), &ingress.spec.ingress_class_name, ingress.class_name()) {
        (None, Some(name), _) => {
            Some(missing(door, &format!("names the class {name}, and there is none")).details(there_are))
        }
        _ if is_seen && !ingress.addresses().is_empty() => None,
        (None, _, None) => {
            let step = missing(door, "names no class, and none is the default").details(there_are);
            let is_traefik = |class: &IngressClass| class.spec.controller.contains("traefik");
            let has_traefik = classes.iter().any(is_traefik) || (classes.is_empty() && is_found);
            let would_show = is_seen && doors.ingresses.found.iter().any(|other| !other.addresses().is_empty());
            Some(match has_traefik && !would_show {
                true => suspect(step).details(["Traefik takes such an Ingress, unless it is told a class".into()]),
                false => step,
            })
        }
        _ if is_seen => unpublished(doors, ingress, controller),
        (None, _, Some(name)) if !is_found => Some(suspect(
            missing(door, &format!("is annotated for {name}, which is no known class")).details(there_are),
        )),
        _ => None,
    }
}

/// Some controllers publish no addresses at all.
fn unpublished(doors: &Doors, ingress: &Ingress, controller: &Read<Controller>) -> Option<Step> {
    let (door, name) = (Door::Ingress(ingress), doors.controller_name(Door::Ingress(ingress)));
    let is_served = |other: &Ingress| other.class_name() == ingress.class_name() && !other.addresses().is_empty();
    if doors.ingresses.found.iter().any(is_served) {
        let step = missing(door, &format!("has no address, though {name} has given one to others"));
        let is_new =
            ingress.metadata.creation_timestamp.is_some_and(|at| Timestamp::now().duration_since(at) < TO_PUBLISH);
        return Some(if is_new { suspect(step) } else { step });
    }
    let is_absent = controller.as_ref().is_ok_and(|controller| !controller.is_found());
    is_absent.then(|| missing(door, &format!("has no address, and no pod of the controller {name} is found")))
}

fn of_gateway(doors: &Doors, gateway: &Gateway, controller: &Read<Controller>) -> Option<Step> {
    let (door, name) = (Door::Gateway(gateway), &gateway.spec.gateway_class_name);
    let said = |kind| gateway.status.conditions.current(kind, &gateway.metadata).filter(|it| it.fails());
    let is_seen = !gateway.metadata.unapplied;
    match (&doors.gateway_classes, doors.gateway_class(gateway)) {
        (Ok(classes), _) if classes.is_empty() && !doors.is_live => return Some(left_out(door)),
        (Ok(classes), None) => {
            let there_are =
                format!("the GatewayClasses are {}", list(classes.iter().map(|class| &class.metadata.name)));
            return Some(missing(door, &format!("names the class {name}, and there is none")).details([there_are]));
        }
        (_, Some(class)) if !class.metadata.unapplied && class.status.conditions.are_pending() => {
            let why = format!("has the class {name}, which {} has not accepted", class.spec.controller_name);
            return Some(missing(door, &why));
        }
        (Err(unread), _) if !is_seen => return Some(unread.step(Stage::Door)),
        _ => {}
    }
    if is_seen && gateway.status.conditions.are_pending() {
        return Some(missing(door, "has been taken by no controller"));
    }
    // One broken listener is reported so, and leaves the others working.
    if let Some(refusal) = said("Accepted") {
        let step = missing(door, "is refused by its controller").details([refusal.to_string()]);
        return (refusal.reason != "ListenersNotValid").then_some(step);
    }
    let unready = said("Programmed")?;
    let step = Stage::Door.unknown(format!("{} is not ready", door.name())).details([unready.to_string()]);
    let step = step.next_command("Read its conditions.", door.describe_command());
    let has_service = controller.as_ref().is_ok_and(|controller| controller.service.is_some());
    Some(match unready.reason.starts_with("AddressNot") && !has_service {
        true => Step { state: State::Failed, ..step.cause(FlowCause::LoadBalancerPending) },
        false => step,
    })
}
