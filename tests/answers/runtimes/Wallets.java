// SPDX-License-Identifier: GPL-2.0
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/** Keeps balances. Arguments: port, milliseconds to close a period, and between reminders. */
public class Wallets {
    static final byte[] DONE = "done\n".getBytes();
    static final ReentrantLock books = new ReentrantLock();
    static final ReentrantLock outbox = new ReentrantLock();
    static final Condition overdue = outbox.newCondition();
    static final Map<String, Long> balances = new HashMap<>();

    static void creditAccount(String owner) {
        books.lock();
        try {
            balances.put(owner, balances.getOrDefault(owner, 0L) + 1);
        } finally {
            books.unlock();
        }
    }

    static void closePeriod(long millis) throws InterruptedException {
        books.lock();
        try {
            Thread.sleep(millis);
            balances.clear();
        } finally {
            books.unlock();
        }
    }

    static void remindDebtors(long millis) {
        outbox.lock();
        try {
            for (;;)
                overdue.await(millis, TimeUnit.MILLISECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        } finally {
            outbox.unlock();
        }
    }

    static void converse(Socket socket, long closeMillis) {
        try (socket) {
            BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
            for (String line; (line = in.readLine()) != null; ) {
                if (line.equals("close"))
                    closePeriod(closeMillis);
                else
                    creditAccount(line);
                socket.getOutputStream().write(DONE);
            }
        } catch (IOException | InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws IOException {
        long closeMillis = Long.parseLong(args[1]);
        long remindMillis = Long.parseLong(args[2]);

        new Thread(() -> remindDebtors(remindMillis)).start();
        try (ServerSocket listener =
                new ServerSocket(Integer.parseInt(args[0]), 50, InetAddress.getLoopbackAddress())) {
            for (;;) {
                Socket socket = listener.accept();
                new Thread(() -> converse(socket, closeMillis)).start();
            }
        }
    }
}
