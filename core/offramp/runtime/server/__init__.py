"""One kind of server, made of parts. An RSU, the cloud and an SV differ only in which parts they have.

A `Server` hands each message to the parts that have registered for its type, and wakes the parts that are due. Parts
answer by putting messages into its outbox. A part calls only parts that were built before it, and callbacks.

An RV's request becomes an `Order`, for those legs of its route that this server times. Every server has these parts:

- `agenda` drives the model's resources and timers. Whenever a server is called it first catches up, so transfers and
  computing end at the model's times, however late the call came.
- `orders` admits requests, and drops those that are repeated or have expired.
- `uploads` times the radio legs that come in, unless it is the cloud.
- `computing` hands a subtask to the `timer_executor`, and sends its result off.
- `reminders` tells each RV how long to wait.
- `cancels` takes a failed task's orders away, and tells its RV how far they had got.
- `background` brings the computer its jobs that belong to no task, if it has any.

`real_work` is added in a run with a pipeline. The other parts are in `offramp_rsu` and `offramp_vehicle`.
"""
