# The webhooks' work for OPA: a deny list, and the guard with the five steps that the requests can take.
package nhiguard

admit := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
	"uid": input.request.uid,
	"allowed": admitted,
}}

default admitted := true

admitted := false if denied(input.request.userInfo.username, input.request.userInfo.extra)

admitted := false if {
	some step in written
	refused(input.request.userInfo.username, step, input.request.namespace)
}

written contains "exec" if input.request.subResource == "exec"

written contains "privileged-pod" if input.request.object.spec.containers[_].securityContext.privileged

written contains "host-namespace" if input.request.object.spec.hostPID

authorize := {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": {
	"allowed": false,
	"denied": unauthorized,
}}

default unauthorized := false

unauthorized if denied(input.spec.user, input.spec.extra)

unauthorized if refused(input.spec.user, asked, input.spec.resourceAttributes.namespace)

asked := "exec" if input.spec.resourceAttributes.subresource == "exec"

asked := "token-request" if input.spec.resourceAttributes.subresource == "token"

asked := "secrets-listed" if {
	input.spec.resourceAttributes.resource == "secrets"
	input.spec.resourceAttributes.verb == "list"
}

denied(user, extra) if data.accounts[user].denied[extra["authentication.kubernetes.io/pod-uid"][0]]

refused(user, step, namespace) if {
	scopes := data.accounts[user].steps
	not permitted(scopes, step, namespace)
}

permitted(scopes, step, namespace) if {
	some scope in scopes
	step in scope.steps
	namespace in scope.namespaces
}
