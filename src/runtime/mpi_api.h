// The part of Open MPI that the runtime uses, so that building needs none of its headers.
// tests/runtime/test_workers.py checks it against them.
#ifndef RELAXC_RUNTIME_MPI_API_H
#define RELAXC_RUNTIME_MPI_API_H

typedef struct ompi_communicator_t *rt_mpi_group;
typedef struct ompi_datatype_t *rt_mpi_type;
typedef struct ompi_op_t *rt_mpi_op;
typedef struct ompi_status_public_t *rt_mpi_status;
enum { RT_MPI_THREAD_SERIALIZED = 2 };

// Columns: symbol, parameters. Each gives an int, which is 0 for success.
// clang-format off
#define RT_MPI_FUNCTIONS(X)                                                                        \
  X(MPI_Initialized, int *)                                                                        \
  X(MPI_Init_thread, int *, char ***, int, int *)                                                  \
  X(MPI_Finalized, int *)                                                                          \
  X(MPI_Finalize, void)                                                                            \
  X(MPI_Comm_rank, rt_mpi_group, int *)                                                            \
  X(MPI_Comm_size, rt_mpi_group, int *)                                                            \
  X(MPI_Send, const void *, int, rt_mpi_type, int, int, rt_mpi_group)                              \
  X(MPI_Sendrecv, const void *, int, rt_mpi_type, int, int, void *, int, rt_mpi_type, int, int,    \
    rt_mpi_group, rt_mpi_status)                                                                   \
  X(MPI_Allreduce, const void *, void *, int, rt_mpi_type, rt_mpi_op, rt_mpi_group)                \
  X(MPI_Allgather, const void *, int, rt_mpi_type, void *, int, rt_mpi_type, rt_mpi_group)         \
  X(MPI_Bcast, void *, int, rt_mpi_type, int, rt_mpi_group)                                        \
  X(MPI_Scatter, const void *, int, rt_mpi_type, void *, int, rt_mpi_type, int, rt_mpi_group)

// Open MPI's handles are the addresses of these. Columns: symbol, type.
#define RT_MPI_HANDLES(X)                                                                          \
  X(ompi_mpi_comm_world, rt_mpi_group) X(ompi_mpi_byte, rt_mpi_type)                               \
  X(ompi_mpi_float, rt_mpi_type) X(ompi_mpi_op_sum, rt_mpi_op)
// clang-format on

#endif
